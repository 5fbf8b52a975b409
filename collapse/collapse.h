/* Reads profiles of any format. */
#pragma once

#include "core/input.h"
#include "core/options.h"
#include "core/profile.h"
#include "symbols/catalogue.h"

enum folded_columns {
	COLUMNS_DETECT,
	COLUMNS_PLAIN,
	COLUMNS_DIFFERENTIAL,
};

/* All zeros is the default. */
struct collapse_options {
	const struct format *format; /* NULL to detect it */
	unsigned threads;	     /* 0 for one per processor */
	size_t chunk_bytes;	     /* how much text a thread takes at once; 0 for the default */
	bool no_demangle;
	bool keep_timeline;

	/* perf */
	bool include_pid, include_tid, include_addresses, include_srcline;
	bool annotate_kernel, annotate_jit;
	bool count_samples;
	const char *event_filter;
	struct string_list skip_after;

	/* perf.data, which takes perf's flags too. These are set by symbol_option_table. */
	struct symbol_options symbols;

	/* dtrace */
	bool include_offset;

	/* bpftrace, pprof */
	const char *map_name, *sample_type;

	/* sample, vtune, jstack */
	bool no_modules, include_idle, no_thread_names, shorten_packages;

	/* ghcprof, vsprof */
	bool weigh_time, weigh_bytes, weigh_ticks;

	/* folded */
	enum folded_columns columns;
};

/* --input-format, -n and --no-demangle. Each format's row has its own flags. */
extern const struct option_spec collapse_option_table[];
void collapse_options_release(struct collapse_options *options);

/* Reads and merges the files, or stdin if there are none. NULL, with the reason, if one cannot be
 * read or holds no stacks. Skipped lines and the like become the profile's notes. */
struct profile *collapse_files(char *const *paths, size_t count,
			       const struct collapse_options *options, struct error *err);
/* The same for one open input. */
struct profile *collapse_input(struct input *input, const struct collapse_options *options,
			       struct error *err);

/* For programs: prints the profile's notes as warnings. */
void collapse_print_notes(const struct profile *profile);
