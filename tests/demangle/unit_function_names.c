#include "demangle/function_name.h"

#include "core/base/memory.h"
#include "tests/kit/check.h"

/* In each table, a NULL result means that the name stays as it is. */
static const char *const offsets[][2] = {
	{"main+0x2e", "main"},	{"main+46", "main"}, {"A::operator++0x4", "A::operator+"},
	{"A::operator+", NULL}, {"c++face", NULL},   {"f+0x", NULL},
	{"0x1234", NULL},
};

static const char *const frames[][2] = {
	{"Oven::heat(std::pair<int, int>, void (*)(int)) const &", "Oven::heat"},
	{"f(int) [clone .cold]", "f"},
	{"f(int)@plt", "f@plt"},
	{"memcpy@@GLIBC_2.14", NULL},
	{"f.part.0", NULL},
	{"A::name[abi:cxx11]() const", "A::name[abi:cxx11]"},
	{"(anonymous namespace)::sweep(int)", "(anonymous namespace)::sweep"},
	{"void (anonymous namespace)::f<int>(int)", "void (anonymous namespace)::f<int>"},
	{"decltype (g({parm#1})) f<int>(int)", "decltype (g({parm#1})) f<int>"},
	{"Hook<void (Tile&, int)>::call(Tile&)", "Hook<void (Tile&, int)>::call"},
	{"A<((1)>(2))>::f(int)", "A<((1)>(2))>::f"},
	{"A::operator()", NULL},
	{"A::operator()(int) const", "A::operator()"},
	{"A::operator()<int>(int)", "A::operator()<int>"},
	{"A::operator->() const", "A::operator->"},
	{"A::operator->*", NULL},
	{"A::operator<(A const&)", "A::operator<"},
	{"A::operator<=>(A const&)", "A::operator<=>"},
	{"A::operator+=(int)", "A::operator+="},
	{"std::operator<< <char>(char)", "std::operator<< <char>"},
	{"operator new[](unsigned long)", "operator new[]"},
	{"A::operator bool() const", "A::operator bool"},
	{"A::operator char const*() const", "A::operator char const*"},
	{"A::operator B&()", "A::operator B&"},
	{"B<&A::operator<>::f(int)", "B<&A::operator<>::f"},
	{"cooperator(int)", "cooperator"},
	{"f(int) const::{lambda()#1}::operator()() const", "f::{lambda()#1}::operator()"},
	{"ns::fn(int)", "ns::fn"},
	{"_Z3maxIiET_S0_S0_", "max<int>"},
	{"_ZZ3fooiENKUlvE_clEv", "foo::{lambda()#1}::operator()"},
	{"_ZN4Oven4heatEi.cold", "Oven::heat"},
	{"_ZThn8_N1A1fEi", "non-virtual thunk to A::f"},
	{"_ZdlPv@plt", "operator delete@plt"},
	{"a::f::h3475f9e89ad6089d [clone .llvm.1]", "a::f"},
	{"a::apply::<fn() -> u64>", NULL},
	{"fn() -> T", NULL},
	{"<(A,B) as a::Feed>::pull", NULL},
	{"net/http.(*conn).serve", NULL},
	{"main.Map[go.shape.func(int)]", NULL},
	{"Lio/Pipe;.read(Lio/Buffer;)I", "Lio/Pipe;.read"},
	{"Lio/Pipe;.<init>(Lio/Buf", "Lio/Pipe;.<init>"},
	{"-[NSView(Layout) draw:]", NULL},
	{"JS:*page /app/(shop)/page.js:1:2", NULL},
	{"(program)", NULL},
	{"", NULL},
};

static const char *const generics[][2] = {
	{"Vec<T>::push::<u8>", "Vec::push"},
	{"<Tape<T> as Feed>::pull", "<Tape as Feed>::pull"},
	{"a::apply::<fn() -> u64>::{closure#0}", "a::apply::{closure#0}"},
	{"core::slice::<impl [T]>::sort", NULL},
	{"<&Vec<u8> as Into<[u8; 4]>>::into", "<&Vec as Into>::into"},
	{"std::map<int, std::less<int> >::find", "std::map::find"},
	{"A<int>::operator<", "A::operator<"},
	{"std::operator<< <char>", "std::operator<<"},
	{"A::operator()<int>", "A::operator()"},
	{"A::operator->", NULL},
	{"java.lang.String.<init>", NULL},
	{"java/lang/String:::<init>", NULL},
	{"<module>", NULL},
};

static void check_row(struct span got, const char *const row[2])
{
	CHECK_TEXT(got, row[1] ? row[1] : row[0]);
}

int main(void)
{
	struct buffer out = {0};
	for (size_t i = 0; i < COUNT_OF(offsets); i++)
		check_row(function_name_drop_offset(span_of(offsets[i][0])), offsets[i]);
	for (size_t i = 0; i < COUNT_OF(frames); i++, out.len = 0) {
		function_name_add_frame(&out, span_of(frames[i][0]), true);
		check_row(buffer_span(&out), frames[i]);
	}
	for (size_t i = 0; i < COUNT_OF(generics); i++, out.len = 0) {
		function_name_add_without_generics(&out, span_of(generics[i][0]));
		check_row(buffer_span(&out), generics[i]);
	}
	function_name_add_frame(&out, SPAN("_ZN4Oven4heatEi"), false);
	CHECK_TEXT(buffer_span(&out), "_ZN4Oven4heatEi");
	buffer_release(&out);
	return check_result();
}
