#include "record/sources/async/rust_names.h"

#include "core/base/memory.h"

#define FUTURE "core::future::future::Future"

bool rust_polled_type(struct span function, struct span *type)
{
	if (!span_eat_end(&function, ">::poll"))
		return false;
	/* Legacy mangling writes this where the impl lies in another module than the type. */
	size_t at = span_find(function, "<impl " FUTURE " for ");
	if (at != SPAN_NONE) {
		*type = span_drop(function, at + strlen("<impl " FUTURE " for "));
		return true;
	}
	*type = function;
	return span_eat(type, "<") && span_eat_end(type, " as " FUTURE);
}

/* Removes "::{{closure}}" or "::{closure#0}". */
static bool eat_closure(struct span *name)
{
	if (!span_ends(*name, "}"))
		return false;
	size_t at = span_find_last_char(*name, ':');
	if (at == SPAN_NONE || !at || !span_starts(span_drop(*name, at), ":{"))
		return false;
	name->len = at - 1;
	return true;
}

void rust_add_coroutine_label(struct buffer *out, struct span body, bool is_block)
{
	while (eat_closure(&body) && is_block)
		continue;
	buffer_add(out, body);
	if (is_block)
		buffer_add_string(out, "::{async block}");
}

bool rust_is_wrapper(struct span type)
{
	static const char *const endings[] = {
		"::Pin",	  "::Box",	    "::PollFn",
		"::MaybeDone",	  "::TryMaybeDone", "::AssertUnwindSafe",
		"::Instrumented", "::Fuse",	    "::Either",
		"::RunUntil",
	};
	if (span_starts(type, "&mut "))
		return true;
	for (size_t i = 0; i < COUNT_OF(endings); i++)
		if (span_ends(type, endings[i]))
			return true;
	return false;
}
