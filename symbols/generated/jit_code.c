#include "symbols/generated/jit_code.h"

/* Sorting waits until this many have been added, since a busy runtime adds some all the time. */
#define MAX_UNSORTED 128

void jit_code_add(struct jit_code *code, struct jit_function function)
{
	if (function.start < function.end)
		ARRAY_PUSH(&code->functions, function);
}

static void consider(struct jit_answer *answer, const struct jit_function *next, uint64_t time_ns)
{
	const struct jit_function *best = answer->function;
	if (best && best->from_ns == next->from_ns) {
		answer->is_unsure |= strcmp(best->name, next->name) != 0;
		answer->function = next > best ? next : best;
	} else if (!best || (best->from_ns > time_ns
				     ? next->from_ns < best->from_ns
				     : next->from_ns > best->from_ns && next->from_ns <= time_ns)) {
		*answer = (struct jit_answer){next};
	}
}

struct jit_answer jit_code_find(struct jit_code *code, uint64_t runtime_addr, uint64_t time_ns)
{
	const struct jit_function *functions = code->functions.items;
	struct range_index *sorted = &code->sorted;
	if (code->functions.count - sorted->count > MAX_UNSORTED) {
		for (size_t i = sorted->count; i < code->functions.count; i++)
			range_index_add(sorted, functions[i].start, functions[i].end, i);
		range_index_sort(sorted);
	}
	struct jit_answer answer = {0};
	for (const struct range *at = range_index_find(sorted, runtime_addr); at;
	     at = range_index_next(sorted, at, runtime_addr))
		consider(&answer, &functions[at->value], time_ns);
	for (size_t i = sorted->count; i < code->functions.count; i++)
		if (functions[i].start <= runtime_addr && runtime_addr < functions[i].end)
			consider(&answer, &functions[i], time_ns);
	return answer;
}

const struct jit_line *jit_function_line(const struct jit_function *function, uint64_t runtime_addr)
{
	const struct jit_line *found = NULL;
	for (size_t i = 0; i < function->line_count; i++) {
		const struct jit_line *line = &function->lines[i];
		if (line->offset <= runtime_addr - function->start &&
		    (!found || line->offset >= found->offset))
			found = line;
	}
	return found && found->line ? found : NULL;
}

void jit_code_release(struct jit_code *code)
{
	free(code->functions.items);
	free(code->sorted.items);
	arena_release(&code->arena);
}

size_t jit_code_add_map(struct jit_code *code, struct span text, uint64_t from_ns)
{
	size_t whole = span_find_last_char(text, '\n') + 1;
	for (struct span rest = span_take(text, whole); rest.len;) {
		struct span line = span_cut(&rest, '\n');
		uint64_t start, size;
		span_eat(&line, "\xef\xbb\xbf");
		if (span_hex_to_u64(span_cut_word(&line), &start) &&
		    span_hex_to_u64(span_cut_word(&line), &size) && span_trim(line).len)
			jit_code_add(code, (struct jit_function){
						   start, start + size, from_ns,
						   arena_copy(&code->arena, span_trim(line)).ptr});
	}
	return whole;
}
