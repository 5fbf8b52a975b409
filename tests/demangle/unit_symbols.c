#include "demangle/demangle.h"

#include "core/base/memory.h"
#include "tests/kit/check.h"

static struct buffer out;

/* A NULL name means that the symbol is to be left alone. */
static const char *const cases[][2] = {
	{"_ZN4loom4main17h92588e083de7f7d0E", "loom::main"},
	{"__ZN4loom4main17h92588e083de7f7d0E", "loom::main"},
	{"ZN4loom4main17h92588e083de7f7d0E", "loom::main"},
	{"_ZN4loom4main17h92588e083de7f7d0E.llvm.4410287731156602", "loom::main"},
	{"_ZN4loom4main17h92588e083de7f7d0E.cold.1", "loom::main.cold.1"},
	{"_ZN4loom4main17h92588e083de7f7d0E@plt", "loom::main@plt"},
	{"_ZN13_$LT$a..B$GT$6$u3b1$17h92588e083de7f7d0E", "<a::B>::α"},
	{"_ZN13_$LT$a..B$GT$6$u3b1$17h92588e", NULL},
	{"_ZN5$XY$a17h92588e083de7f7d0E", "$XY$a"},
	{"_ZN4$ua$17h92588e083de7f7d0E", "$ua$"},
	{"_$LT$a..B$u20$as$u20$c..D$GT$::pull::h3475f9e89ad6089d", "<a::B as c::D>::pull"},
	{"a::run::_$u7b$$u7b$closure$u7d$$u7d$", "a::run::{{closure}}"},
	{"<a::B as c::D>::pull::h3475f9e89ad6089d", "<a::B as c::D>::pull"},
	{"a::hello", NULL},
	{"Main$$Lambda$12$C$.run", NULL},

	{"_RNvCsd4zucuSHjOU_4loom4main", "loom::main"},
	{"__RNvCsd4zucuSHjOU_4loom4main.llvm.12", "loom::main"},
	{"RNvC4loom4main", "loom::main"},
	{"_RNCNvC4loom3runs_0B3_", "loom::run::{closure#1}"},
	{"_RNSNvC1a1f6vtable", "a::f::{shim:vtable#0}"},
	{"_RNvC1au9gre_6ka8i", "a::größe"},
	{"_RNvXs_C1aNtB4_1SNtB4_1T1f", "<a::S as a::T>::f"},
	{"_RINvC1a1fAhj4_SeTlETEE", "a::f::<[u8; 4], [str], (i32,), ()>"},
	{"_RINvC1a1fFG_UKCRL0_hEzE", "a::f::<for<'a> unsafe extern \"C\" fn(&'a u8) -> !>"},
	{"_RINvC1a1fDINtB2_1ThEp1XlEL_E", "a::f::<dyn a::T<u8, X = i32>>"},
	{"_RINvC1a1fKan7f_Kb1_Kc27_KpE", "a::f::<-127, true, '\\'', _>"},
	{"_RINvC1a1fKo10000000000000000_E", "a::f::<0x10000000000000000>"},
	{"_RINvC1a1fKRe68690a_KAh1_h2_EE", "a::f::<\"hi\\n\", {[1, 2]}>"},
	{"_RINvC1a1fKVNtB2_1PS1xh1_EE", "a::f::<{a::P { x: 1 }}>"},
	{"_RINvC1a1fWhRh1_h9_E", "a::f::<u8 is 1..=9>"},
	{"_RINvC1a1fFwThmEEuE", "a::f::<fn(#[splat] (u8, u32))>"},
	{"_RINvC1a1fDNtB2_1Tp1NKj1_EL_E", "a::f::<dyn a::T<N = 1>>"},
	{"_RNvB_1a", NULL},
	{"_RNvB9_1a", NULL},
	{"_RNvC1a9f", NULL},
	{"_RNvCszzzzzzzzzzzzzz_1a1f", NULL},
	{"_RINvC1a1fRL5_hE", NULL},
	{"_RINvC1a1fKcd800_E", NULL},
	{"_RINvC1a1fKReff_E", NULL},
	{"_RINvC1a1fFGzzzzzzzz_EuE", NULL},
	{"_RC0", NULL},
	{"RC4foo", NULL},
	{"_Reset", NULL},

	{"_ZN4Oven4heatEi", "Oven::heat(int)"},
	{"__ZN4Oven4heatEi", "Oven::heat(int)"},
	{"_ZN4Oven1hE", "Oven::h"},
	{"_Z3maxIiET_S0_S0_", "int max<int>(int, int)"},
	{"_Znwm@@GLIBCXX_3.4", "operator new(unsigned long)@@GLIBCXX_3.4"},
	/* Whatever the version of libiberty, a part that is damaged is not passed over. */
	{"_ZN3app3mixITkSt8integr", NULL},
	{"_ZN3app3mixITkSt8integralmEET_S1", NULL},
	{"_Zebra", NULL},
	{"main", NULL},
	{"", NULL},
};

static bool demangles(struct span symbol)
{
	out.len = 0;
	bool done = demangle_symbol(&out, symbol);
	CHECK(done == (out.len > 0));
	return done;
}

/* Of a C++ symbol that is too much to print, the name alone is given. */
static bool demangles_whole(struct span symbol)
{
	return demangles(symbol) && !span_is(buffer_span(&out), "f") &&
	       !span_is(buffer_span(&out), "f<int>");
}

static void repeat(struct buffer *text, const char *piece, size_t count)
{
	while (count--)
		buffer_add_string(text, piece);
}

static void check_repeated(const char *start, const char *piece, size_t count, const char *end,
			   bool wanted)
{
	struct buffer symbol = {0};
	buffer_add_string(&symbol, start);
	repeat(&symbol, piece, count);
	buffer_add_string(&symbol, end);
	CHECK(demangles_whole(buffer_span(&symbol)) == wanted);
	buffer_release(&symbol);
}

/* Each tuple holds the one before it twice. */
static void check_rust_doubling(void)
{
	static const char digits[] =
		"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
	struct buffer symbol = {0};
	buffer_add_string(&symbol, "_RIC1aThhE");
	for (size_t level = 0, previous = 4; level < 60; level++) {
		char high = digits[(previous - 1) / 62], low = digits[(previous - 1) % 62];
		previous = symbol.len - 2;
		buffer_printf(&symbol, "TB%c%c_B%c%c_E", high, low, high, low);
		buffer_add_char(&symbol, 'E');
		if (level == 3 || level == 59)
			CHECK(demangles(buffer_span(&symbol)) == (level == 3));
		symbol.len--;
	}
	buffer_release(&symbol);
}

/* The same with templates: as the pattern of a pack, they take time and print nothing. */
static void check_cpp_doubling(const char *start, unsigned levels, bool wanted)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	struct buffer symbol = {0};
	buffer_printf(&symbol, "%s1AI1B", start);
	for (unsigned level = 0; level < levels; level++) {
		char id = digits[level];
		buffer_printf(&symbol, "S_IS%c_S%c_S%c_E", id, id, id);
	}
	buffer_add_char(&symbol, 'E');
	CHECK(demangles_whole(buffer_span(&symbol)) == wanted);
	buffer_release(&symbol);
}

static void check_stream(const char *text, const char *want)
{
	out.len = 0;
	demangle_text(&out, span_of(text));
	CHECK_TEXT(buffer_span(&out), want);
}

/* Text is searched for signs of mangling in vectors, so try each place in one. */
static void check_stream_anywhere(const char *symbol, const char *name)
{
	struct buffer text = {0}, want = {0};
	for (int before = 0; before < 40; before++) {
		text.len = want.len = 0;
		buffer_printf(&text, "%*s%s", before, "", symbol);
		buffer_printf(&want, "%*s%s", before, "", name);
		check_stream(buffer_string(&text), buffer_string(&want));
	}
	buffer_release(&text);
	buffer_release(&want);
}

int main(void)
{
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		demangles(span_of(cases[i][0]));
		CHECK_TEXT(buffer_span(&out), cases[i][1] ? cases[i][1] : "");
	}

	check_repeated("_RIC1a", "R", 400, "hE", true);
	check_repeated("_RIC1a", "R", 100000, "hE", false);
	check_repeated("_Z1f", "N5outer5innerE", 300, "", true);
	check_repeated("_Z1f", "P", 60000, "i", false);
	check_repeated("_Z1f", "P", 600000, "i", false);
	check_repeated("_Z1fIiEv", "1AIRT_E", 8000, "", false);
	check_repeated("_ZN1A", "cvT_IN1A", 60, "", false);
	check_rust_doubling();
	check_cpp_doubling("_Z1f", 3, true);
	check_cpp_doubling("_Z1f", 35, false);
	check_cpp_doubling("_Z1fDp", 3, true);
	check_cpp_doubling("_Z1fDp", 35, false);

	check_stream("at _ZN4Oven4heatEi+0x2 <_RNvC1a1f@plt>:",
		     "at Oven::heat(int)+0x2 <a::f@plt>:");
	check_stream_anywhere("_Z1f", "f");
	check_stream_anywhere("_RC1a", "a");
	check_stream_anywhere("RNvC1a1f", "a::f");
	check_stream_anywhere("RINvC1a1fhE", "a::f::<u8>");
	check_stream_anywhere("ZN1a17h92588e083de7f7d0E", "a");
	check_stream_anywhere("a::hE2588e083de7f7d0", "a");
	check_stream_anywhere("a$LT$", "a<");
	check_stream("in _RNvC1a1f.", "in a::f.");
	check_stream("mov $_ZN1a1bE,%eax", "mov $a::b,%eax");
	check_stream("x`_$LT$a$GT$::f::h3475f9e89ad6089d;y", "x`<a>::f;y");
	check_stream("my_ZN1a1bE \xff::\r\n", "my_ZN1a1bE \xff::\r\n");
	buffer_release(&out);
	return check_result();
}
