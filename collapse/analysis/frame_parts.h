/* Takes the name of a frame apart, to see where the function was defined. */
#pragma once

#include "core/base/span.h"

#define FRAME_MAX_SCOPES 3

/* The spans lie within the name. */
struct frame_parts {
	struct span module; /* of "libc.so`read" and "[libc.so]"; otherwise empty */
	/* Without module, return type and annotation. Empty if the frame names no function. */
	struct span function;
	/* Outermost namespaces: "a" for "a::b::f", and both "a" and "b" for "<a::T as b::U>::f". */
	struct span scopes[FRAME_MAX_SCOPES];
	size_t scope_count;
	struct span file; /* where the name gives it; otherwise empty */
	bool kernel;	  /* annotated with _[k] */
};

void frame_parts_init(struct frame_parts *parts, struct span name);

/* Without a final "_[k]", "_[j]", "_[i]" or "_[w]". */
struct span frame_without_annotation(struct span name);
/* Whether a frame such as "[libc.so]" stands for all unnamed code of a module. */
bool frame_is_whole_module(struct span name);
