/* The tables of stacks, frames and functions in the Firefox Profiler's two formats.
 *
 * The Gecko format, which Firefox writes, has rows and a schema. The processed format, which samply
 * writes and the profiler's page saves, has an array for each column, and over its versions the
 * tables have moved from each thread to `shared`. We go by what is there, not by the version. */
#pragma once

#include "collapse/formats/binaries.h"
#include "core/base/json.h"

/* Walks one column of a table in either format. */
struct firefox_column {
	struct json_items items;
	int64_t field; /* in each row, or -1 if the items are the values */
};

struct firefox_column firefox_column(struct json table, const char *name);
/* A row that lacks the field gives an absent value. */
bool firefox_column_next(struct firefox_column *column, struct json *value);

struct firefox_tables;

/* For one process of the Gecko format, or for all of a processed profile. */
struct firefox_tables *firefox_tables_new(struct json process, struct frame_runs *runs,
					  struct binaries *binaries);
void firefox_tables_free(struct firefox_tables *tables);
/* Turns to a thread, whose stacks start at `root`. */
void firefox_tables_use(struct firefox_tables *tables, struct json thread, node_id root);
/* Finds a stack of that thread; -1 is the empty one. Fails past a limit. */
bool firefox_tables_find(struct firefox_tables *tables, int64_t stack, struct stack_place *place,
			 struct error *err);
/* How many references led nowhere, each of which became FRAME_UNKNOWN. */
uint64_t firefox_tables_damage(const struct firefox_tables *tables);
