#include "core/base/memory.h"
#include "flamegraph/picture/label.h"
#include "tests/kit/check.h"

static const struct {
	const char *name;
	size_t columns;
	const char *label;
} cases[] = {
	{"alloc::vec::Vec<T,A>::push", 26, "alloc::vec::Vec<T,A>::push"},
	{"alloc::vec::Vec<T,A>::push", 25, "alloc::vec::Vec::push"},
	{"alloc::vec::Vec<T,A>::push", 20, "vec::Vec::push"},
	{"alloc::vec::Vec<T,A>::push", 9, "Vec::push"},
	{"alloc::vec::Vec<T,A>::push", 4, "push"},
	{"alloc::vec::Vec<T,A>::push", 3, ""},
	{"core::ptr::drop_in_place<alloc::string::String>", 8, "drop_in…"},
	{"<app::Tape<T> as core::iter::Iterator>::next", 20, "Tape::next"},
	{"<&mut [u8] as std::io::Write>::write", 12, "[u8]::write"},
	{"core::fmt::<impl core::fmt::Debug for str>::fmt", 14, "fmt::str::fmt"},
	{"app::run::{{closure}}::{{closure}}", 30, "run::{{closure}}::{{closure}}"},
	{"app::run::{{closure}}", 11, "run"},
	{"std::less<int>::operator<", 10, "operator<"},
	{"(anonymous namespace)::Parser::operator()", 18, "Parser::operator()"},
	{"net/http.(*Server).Serve.func1", 12, "Serve.func1"},
	{"java/util/HashMap.get", 12, "HashMap.get"},
	{"libc.so.1`memcpy", 8, "memcpy"},
	{"inflate.part.0", 8, "inflate"},
	{"[libfoo.so.2]", 8, "[libfoo…"},
	{"handle (a/server.py:12)", 10, "handle (a…"},
	{"f", 1, "f"},
	{"日本語の名前", 12, "日本語の名前"},
	{"日本語の名前", 8, "日本語…"},
	{"a\x1b\tb", 9, "a\xef\xbf\xbd b"},
};

int main(void)
{
	struct buffer label = {0};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		label.len = 0;
		label_add(&label, span_of(cases[i].name), cases[i].columns);
		CHECK_TEXT(buffer_span(&label), cases[i].label);
		for (size_t columns = 0; columns < 50; columns++) {
			label.len = 0;
			label_add(&label, span_of(cases[i].name), columns);
			CHECK(label_columns(buffer_span(&label)) <= columns);
		}
	}
	buffer_release(&label);
	return check_result();
}
