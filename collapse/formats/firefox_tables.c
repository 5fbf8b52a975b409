#include "collapse/formats/firefox_tables.h"

#include "collapse/formats/line_format.h"

#define KERNEL_NAME "[kernel.kallsyms]"
/* Any address will do: the catalogue shifts it to where this boot has the symbol. */
#define KERNEL_START 0xffffffff81000000u
#define WIDEST_ROW 32

/* A column of indexes, lines or addresses, in which -1 stands for null. */
struct numbers {
	int64_t *items;
	size_t count, capacity;
};

struct library {
	struct span path, build_id;
	uint64_t start, end, base; /* in the Gecko format, where addresses are absolute */
	bool opened;
	struct module *module;
};

struct resolved_stack {
	uint32_t thread_number; /* for which `place` holds */
	struct stack_place place;
};

enum column {
	STACK_PREFIX,
	STACK_PREFIX_OFFSET,
	STACK_FRAME,
	FRAME_LOCATION,
	FRAME_FUNCTION,
	FRAME_ADDRESS,
	FRAME_LINE,
	FRAME_LIBRARY,
	FUNCTION_NAME,
	FUNCTION_RESOURCE,
	FUNCTION_FILE,
	FUNCTION_SOURCE,
	RESOURCE_LIBRARY,
	SOURCE_FILE,
	COLUMN_COUNT,
};

static const struct {
	const char *table, *name;
} column_names[COLUMN_COUNT] = {
	[STACK_PREFIX] = {"stackTable", "prefix"},
	[STACK_PREFIX_OFFSET] = {"stackTable", "prefixOffset"},
	[STACK_FRAME] = {"stackTable", "frame"},
	[FRAME_LOCATION] = {"frameTable", "location"},
	[FRAME_FUNCTION] = {"frameTable", "func"},
	[FRAME_ADDRESS] = {"frameTable", "address"},
	[FRAME_LINE] = {"frameTable", "line"},
	[FRAME_LIBRARY] = {"frameTable", "lib"},
	[FUNCTION_NAME] = {"funcTable", "name"},
	[FUNCTION_RESOURCE] = {"funcTable", "resource"},
	[FUNCTION_FILE] = {"funcTable", "fileName"},
	[FUNCTION_SOURCE] = {"funcTable", "source"},
	[RESOURCE_LIBRARY] = {"resourceTable", "lib"},
	[SOURCE_FILE] = {"sources", "filename"},
};

struct firefox_tables {
	struct frame_runs *runs;
	struct binaries *binaries;
	ARRAY(struct library) libraries;
	ARRAY(struct span) strings;
	struct numbers columns[COLUMN_COUNT];
	bool is_shared[COLUMN_COUNT], strings_are_shared;

	node_id root;
	uint32_t thread_number;
	ARRAY(struct resolved_stack) callers; /* by stack */
	/* Two for each frame: as a caller and as the innermost. Empty until it is named. */
	ARRAY(struct frame_run) frame_runs;
	ARRAY(int64_t) path;
	uint64_t damage;
};

struct firefox_column firefox_column(struct json table, const char *name)
{
	struct json schema = json_member(table, "schema");
	if (!schema.token)
		return (struct firefox_column){json_items(json_member(table, name)), -1};
	int64_t field = json_int(json_member(schema, name), -1);
	if (field < 0 || field >= WIDEST_ROW)
		return (struct firefox_column){0};
	return (struct firefox_column){json_items(json_member(table, "data")), field};
}

bool firefox_column_next(struct firefox_column *column, struct json *value)
{
	if (!json_next(&column->items, value))
		return false;
	if (column->field >= 0)
		*value = json_item(*value, (size_t)column->field);
	return true;
}

static int64_t cell(const struct firefox_tables *tables, enum column column, int64_t row)
{
	const struct numbers *numbers = &tables->columns[column];
	return row >= 0 && (uint64_t)row < numbers->count ? numbers->items[row] : -1;
}

static struct span string(const struct firefox_tables *tables, int64_t index)
{
	return index >= 0 && (uint64_t)index < tables->strings.count ? tables->strings.items[index]
								     : SPAN("");
}

/* Loads what is not shared from a thread, or from `shared` itself. */
static void load(struct firefox_tables *tables, struct json owner)
{
	for (enum column i = 0; i < COLUMN_COUNT; i++) {
		if (tables->is_shared[i])
			continue;
		struct firefox_column column = firefox_column(
			json_member(owner, column_names[i].table), column_names[i].name);
		tables->columns[i].count = 0;
		for (struct json value; firefox_column_next(&column, &value);)
			ARRAY_PUSH(&tables->columns[i], json_int(value, -1));
	}
	if (tables->strings_are_shared)
		return;
	struct json list = json_member(owner, "stringArray");
	struct json_items items = json_items(list.token ? list : json_member(owner, "stringTable"));
	tables->strings.count = 0;
	for (struct json value; json_next(&items, &value);)
		ARRAY_PUSH(&tables->strings, json_text(value));
}

static int compare_starts(const void *left, const void *right)
{
	const struct library *a = left, *b = right;
	return (a->start > b->start) - (a->start < b->start);
}

static void load_libraries(struct firefox_tables *tables, struct json list)
{
	bool absolute = false;
	struct json_items items = json_items(list);
	for (struct json item; json_next(&items, &item);) {
		struct span name = json_text(json_member(item, "name"));
		struct library library = {json_text(json_member(item, "path")),
					  json_text(json_member(item, "codeId")),
					  (uint64_t)json_int(json_member(item, "start"), 0),
					  (uint64_t)json_int(json_member(item, "end"), 0)};
		library.base = library.start - (uint64_t)json_int(json_member(item, "offset"), 0);
		if (!library.path.len || span_is(name, KERNEL_NAME))
			library.path = name;
		if (span_starts(name, "linux-vdso.so"))
			library.path = SPAN("[vdso]");
		absolute |= library.end != 0;
		ARRAY_PUSH(&tables->libraries, library);
	}
	if (absolute)
		mem_sort(tables->libraries.items, tables->libraries.count, sizeof(struct library),
			 compare_starts);
}

struct firefox_tables *firefox_tables_new(struct json process, struct frame_runs *runs,
					  struct binaries *binaries)
{
	struct firefox_tables *tables = mem_alloc(1, sizeof *tables);
	*tables = (struct firefox_tables){runs, binaries};
	load_libraries(tables, json_member(process, "libs"));
	load(tables, json_member(process, "shared"));
	for (enum column i = 0; i < COLUMN_COUNT; i++)
		tables->is_shared[i] = tables->columns[i].count;
	tables->strings_are_shared = tables->strings.count;
	return tables;
}

void firefox_tables_free(struct firefox_tables *tables)
{
	for (enum column i = 0; i < COLUMN_COUNT; i++)
		free(tables->columns[i].items);
	free(tables->libraries.items);
	free(tables->strings.items);
	free(tables->callers.items);
	free(tables->frame_runs.items);
	free(tables->path.items);
	free(tables);
}

void firefox_tables_use(struct firefox_tables *tables, struct json thread, node_id root)
{
	load(tables, thread);
	tables->root = root;
	tables->thread_number++;
	if (!tables->is_shared[FRAME_FUNCTION])
		tables->frame_runs.count = 0;
	while (tables->callers.count < tables->columns[STACK_FRAME].count)
		ARRAY_PUSH(&tables->callers, (struct resolved_stack){0});
}

/* Addresses count from the start of the library's first segment. */
static struct frame_run name_address(struct firefox_tables *tables, struct library *library,
				     uint64_t relative_addr)
{
	bool in_kernel = span_is(library->path, KERNEL_NAME);
	if (!library->opened && in_kernel && library->build_id.len)
		library->module = binaries_kernel(
			tables->binaries,
			&(struct kernel_request){binaries_parse_build_id(library->build_id),
						 "_text", KERNEL_START});
	else if (!library->opened)
		library->module =
			binaries_open(tables->binaries, library->path, library->build_id, 0);
	library->opened = true;
	if (!library->module)
		return frame_runs_single(
			tables->runs,
			frame_for_module(tables->runs->reader->profile, library->path));
	uint64_t base = in_kernel ? KERNEL_START : binaries_first_vaddr(library->module);
	return binaries_frames(tables->binaries, library->module, base + relative_addr);
}

static struct frame_run name_function(struct firefox_tables *tables, struct span text,
				      struct span module, struct span file, int64_t line)
{
	struct reader *reader = tables->runs->reader;
	struct profile *profile = reader->profile;
	span_eat(&file, "file://");
	struct run_frame frame = {(module.len ? reader_symbol : reader_label)(reader, text),
				  file.len && line > 0 ? (uint32_t)line : 0,
				  file.len ? profile_keep(profile, file) : NULL};
	if (module.len || file.len)
		profile_offer_frame(
			profile, frame.name,
			(struct frame_info){module.len ? profile_keep(profile, module) : NULL,
					    frame.file, frame.line});
	frame_runs_push(tables->runs, frame);
	return frame_runs_close(tables->runs);
}

static bool is_address(struct span text, uint64_t *address)
{
	return span_starts(text, "0x") && span_hex_to_u64(text, address);
}

static struct library *library_holding(struct firefox_tables *tables, uint64_t address)
{
	struct library *libraries = tables->libraries.items;
	size_t started = SORTED_COUNT(i, tables->libraries.count, libraries[i].start <= address);
	return started && address < libraries[started - 1].end ? &libraries[started - 1] : NULL;
}

/* Removes ":12" from the end. */
static bool cut_number(struct span *text, uint64_t *number)
{
	size_t colon = span_find_last_char(*text, ':');
	if (colon == SPAN_NONE || !span_to_u64(span_drop(*text, colon + 1), number))
		return false;
	text->len = colon;
	return true;
}

/* "0x7f10", "main (in firefox) + 12", "fire (https://kiln/a.js:3:14)[0]", or a label. */
static struct frame_run name_location(struct firefox_tables *tables, int64_t frame, bool is_caller)
{
	struct span text = string(tables, cell(tables, FRAME_LOCATION, frame)), rest = text;
	uint64_t address, line = 0;
	if (is_address(text, &address)) {
		struct library *library = library_holding(tables, address - is_caller);
		return library ? name_address(tables, library, address - is_caller - library->base)
			       : binaries_frames(tables->binaries, NULL, 0);
	}
	size_t open = span_find(text, " (in ");
	if (open != SPAN_NONE) {
		rest = span_drop(text, open + strlen(" (in "));
		return name_function(tables, span_take(text, open), span_cut(&rest, ')'), SPAN(""),
				     0);
	}
	if (span_ends(rest, "]"))
		rest = span_take(rest, span_find_last_char(rest, '['));
	open = span_find(rest, " (");
	if (open == SPAN_NONE || !span_eat_end(&rest, ")") || !cut_number(&rest, &line))
		return name_function(tables, text, SPAN(""), SPAN(""), 0);
	cut_number(&rest, &line);
	int64_t running = cell(tables, FRAME_LINE, frame);
	return name_function(tables, span_take(text, open), SPAN(""), span_drop(rest, open + 2),
			     running > 0 ? running : (int64_t)(uint32_t)line);
}

/* In this format a return address has already been moved back into its call. */
static struct frame_run name_processed(struct firefox_tables *tables, int64_t frame)
{
	int64_t function = cell(tables, FRAME_FUNCTION, frame);
	int64_t index = cell(tables, FRAME_LIBRARY, frame);
	if (index < 0)
		index = cell(tables, RESOURCE_LIBRARY, cell(tables, FUNCTION_RESOURCE, function));
	struct library *library = index >= 0 && (uint64_t)index < tables->libraries.count
					  ? &tables->libraries.items[index]
					  : NULL;
	struct span text = string(tables, cell(tables, FUNCTION_NAME, function));
	int64_t address = cell(tables, FRAME_ADDRESS, frame);
	uint64_t written;
	if (is_address(text, &written))
		return library ? name_address(tables, library,
					      address >= 0 ? (uint64_t)address : written)
			       : binaries_frames(tables->binaries, NULL, 0);
	tables->damage += cell(tables, FUNCTION_NAME, function) < 0;
	int64_t file = cell(tables, FUNCTION_FILE, function);
	if (file < 0)
		file = cell(tables, SOURCE_FILE, cell(tables, FUNCTION_SOURCE, function));
	return name_function(tables, text, library ? library->path : SPAN(""), string(tables, file),
			     cell(tables, FRAME_LINE, frame));
}

static struct frame_run frames_of(struct firefox_tables *tables, int64_t stack, bool is_caller)
{
	bool gecko = tables->columns[FRAME_LOCATION].count;
	int64_t frame = cell(tables, STACK_FRAME, stack);
	if (frame < 0 ||
	    (uint64_t)frame >= tables->columns[gecko ? FRAME_LOCATION : FRAME_FUNCTION].count) {
		tables->damage++;
		return binaries_frames(tables->binaries, NULL, 0);
	}
	size_t slot = 2 * (size_t)frame + (gecko && is_caller);
	while (tables->frame_runs.count <= slot)
		ARRAY_PUSH(&tables->frame_runs, (struct frame_run){0});
	struct frame_run *run = &tables->frame_runs.items[slot];
	if (!run->count)
		*run = gecko ? name_location(tables, frame, is_caller)
			     : name_processed(tables, frame);
	return *run;
}

static bool enter(struct firefox_tables *tables, int64_t stack, bool is_caller,
		  struct stack_place *place, struct error *err)
{
	struct frame_run run = frames_of(tables, stack, is_caller);
	name_id name = tables->runs->frames.items[run.first].name;
	if (span_is(names_text(tables->runs->reader->profile->names, name), "(root)"))
		return true;
	return frame_runs_enter(tables->runs, run, place, err);
}

/* A caller's row comes first, which rules out circles. */
static int64_t caller_of(struct firefox_tables *tables, int64_t stack)
{
	int64_t offset = cell(tables, STACK_PREFIX_OFFSET, stack);
	int64_t caller = offset > 0 ? stack - offset : cell(tables, STACK_PREFIX, stack);
	tables->damage += caller >= stack;
	return caller < stack ? caller : -1;
}

bool firefox_tables_find(struct firefox_tables *tables, int64_t stack, struct stack_place *place,
			 struct error *err)
{
	*place = (struct stack_place){tables->root};
	if (stack < 0)
		return true;
	if ((uint64_t)stack >= tables->columns[STACK_FRAME].count)
		return enter(tables, stack, false, place, err);
	tables->path.count = 0;
	for (int64_t at = caller_of(tables, stack); at >= 0; at = caller_of(tables, at)) {
		if (tables->callers.items[at].thread_number == tables->thread_number) {
			*place = tables->callers.items[at].place;
			break;
		}
		ARRAY_PUSH(&tables->path, at);
	}
	while (tables->path.count) {
		int64_t at = tables->path.items[--tables->path.count];
		if (!frame_runs_spend(tables->runs, 1, err) || !enter(tables, at, true, place, err))
			return false;
		tables->callers.items[at] = (struct resolved_stack){tables->thread_number, *place};
	}
	return enter(tables, stack, false, place, err);
}

uint64_t firefox_tables_damage(const struct firefox_tables *tables)
{
	return tables->damage;
}
