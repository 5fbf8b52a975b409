#include "core/base/buffer.h"
#include "flamegraph/cargo/toml_keys.h"
#include "tests/kit/check.h"

static void add_pair(void *context, struct span key, struct span value)
{
	buffer_printf(context, "%.*s=%.*s|", SPAN_ARG(key), SPAN_ARG(value));
}

int main(void)
{
	static const char *const cases[][2] = {
		{"[profile.release]\r\ndebug = true # why\r\n", "profile.release.debug=true|"},
		{"profile.\"my one\" . debug='limited'", "profile.my one.debug=limited|"},
		{"[ 'a' . b ] # [c]\nk=1\n[[d]]\nk=2", "a.b.k=1|d.k=2|"},
		{"[p]\nr = { a = 1, b = { c = \"}\" } }\ns = 2", "p.r.a=1|p.r.b.c=}|p.s=2|"},
		{"# debug = 1\na = [\"]\", [1], # ]\n {x = 1}]\nb = 2", "a[]=]|b=2|"},
		{"a = \"\"\"\n[p]\ndebug=1\"\"\"\"\nb = 2", "a=\n[p]\ndebug=1\"|b=2|"},
		{"a = \"\\\"\"\nb = 'c:\\'\nc = \"\"", "a=\\\"|b=c:\\|c=|"},
	};
	for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
		struct buffer pairs = {0};
		toml_keys_visit(span_of(cases[i][0]), add_pair, &pairs);
		CHECK_TEXT(buffer_span(&pairs), cases[i][1]);
		buffer_release(&pairs);
	}
	return check_result();
}
