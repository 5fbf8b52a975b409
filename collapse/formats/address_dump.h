/* What the files of gperftools and jemalloc have in common: stacks of raw addresses, and after
 * them a copy of /proc/PID/maps. */
#pragma once

#include "collapse/formats/binaries.h"
#include "collapse/formats/line_format.h"

struct dumped_stack {
	size_t first, count; /* in `addresses` */
	uint64_t weight;
};

/* All zeros is empty. */
struct address_dump {
	ARRAY(uint64_t) addresses; /* innermost first; the reader pushes them */
	bool is_heap;
	double sample_bytes; /* of a heap: the mean distance between samples; 0 if all are there */

	/* Private. */
	ARRAY(struct dumped_stack) stacks;
	struct buffer maps;
	size_t open_first;
	unsigned heap_column;
	bool in_maps;
};

/* --sample-index */
extern const struct option_spec address_dump_options[];

/* Makes it a heap profile of the kind that --sample-index asks for. */
bool address_dump_start_heap(struct address_dump *dump, struct reader *reader, struct error *err);
/* Removes "objects: bytes [objects: bytes]", in use and allocated, and gives the chosen figure,
 * corrected for sampling. */
bool address_dump_cut_counts(const struct address_dump *dump, struct span *line, uint64_t *weight);
/* Pushes "0x1a 0x2b ...", in place of addresses that no stack has taken. */
bool address_dump_parse_stack(struct address_dump *dump, struct span text);
/* The addresses that were pushed since the last call are a stack. */
void address_dump_end_stack(struct address_dump *dump, uint64_t weight);
/* Takes the line if it is a mapping, or their heading. */
bool address_dump_take_mapping(struct address_dump *dump, struct span line);

/* Names the stacks and adds them to the profile. That empties the dump. */
bool address_dump_flush(struct address_dump *dump, struct reader *reader, struct error *err);
void address_dump_release(struct address_dump *dump);
