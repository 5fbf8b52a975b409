/* Names the addresses of a profile that holds no names, from the binaries that it lists. They are
 * looked for, and checked, as those of a perf.data file are. */
#pragma once

#include "collapse/formats/frame_runs.h"
#include "record/model/address_space.h"
#include "symbols/catalogue.h"

struct binaries;

/* The names go into `runs`. NULL if the options name a file or folder that does not exist. */
struct binaries *binaries_new(struct frame_runs *runs, struct error *err);
/* Leaves notes in the profile about the binaries that gave no names, or doubtful ones. It frees
 * the modules, so release any address space that holds them first. */
void binaries_finish(struct binaries *binaries);

/* `build_id` is hexadecimal. It may be empty, and `inode` 0. NULL if the path is no file's. */
struct module *binaries_open(struct binaries *binaries, struct span path, struct span build_id,
			     uint64_t inode);
/* The same, as a mapping of a process. */
struct mapping binaries_map(struct module *module, uint64_t start, uint64_t end,
			    uint64_t file_offset);
/* The address of the file's first byte, from which some formats count. */
uint64_t binaries_first_vaddr(const struct module *module);
struct module *binaries_kernel(struct binaries *binaries, const struct kernel_request *request);
struct build_id binaries_parse_build_id(struct span hex);

/* The frames at an address; for a return address, pass the byte before it. FRAME_UNKNOWN if
 * `module` is NULL. Each distinct address is looked up once. */
struct frame_run binaries_frames(struct binaries *binaries, struct module *module,
				 uint64_t elf_vaddr);
