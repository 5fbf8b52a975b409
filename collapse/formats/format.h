/* The table of input formats. A format is one file that defines one row, listed in formats.def. */
#pragma once

#include "collapse/text/reader.h"

enum format_match {
	MATCH_NO,
	MATCH_WEAK, /* it could be this format; used only if no other is sure */
	MATCH_SURE,
};

struct format {
	const char *name;    /* as in stackcollapse-NAME and --input-format NAME */
	const char *summary; /* what it reads, for help: "the output of perf script" */
	const char *example; /* a pipeline that uses stackcollapse-NAME */
	/* Flags for this format alone, which set fields of struct collapse_options; or NULL. */
	const struct option_spec *options;
	bool may_be_binary;  /* otherwise detect() is shown nothing past a NUL */
	bool is_json;	     /* otherwise it must be sure to claim JSON */
	bool reads_binaries; /* to name addresses, so symbol_option_table applies */
	/* `head` is the start of the decoded input, and may stop in the middle of a line. */
	enum format_match (*detect)(struct span head);
	/* Adds the input's stacks to reader->profile, which starts empty, and sets its unit. */
	bool (*read)(struct reader *reader, struct error *err);
	/* Why an input in this format may hold no stacks, and what to do; or NULL. */
	const char *empty_hint;
};

#define FORMAT(name) extern const struct format format_##name;
#include "collapse/formats/formats.def"
#undef FORMAT

/* Ends with NULL. Where two formats match equally well, the earlier one wins. */
extern const struct format *const formats[];

/* NULL if there is none. */
const struct format *format_named(const char *name);
/* "perf, dtrace, ..." */
void format_add_names(struct buffer *out);
