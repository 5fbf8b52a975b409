"""The names of what compilers make: new C++, lambdas, instances, OpenMP, assembly and the like."""

import platform
import re
import shutil

import pytest
from kit import PROGRAMS, compile_program, conda_tool, run, stacks
from symbol_kit import build_inlined, functions, lookup, matching, record, tool


def build(folder, name, text, *flags, **how):
    (folder / name).write_text(text)
    return compile_program(folder / name, folder / "a", *flags, **how)


def everywhere(binary, *options, within=""):
    """All that is known of the functions whose symbols hold `within`."""
    places = [at for name, code in functions(binary).items() if within in name for at in code]
    return lookup(binary, *options, addresses=places)


@pytest.mark.parametrize(
    "symbol, frame",
    [
        ("_ZN4shop3mixITkSt8integralmEET_S1_", "shop::mix<unsigned long>"),
        ("_ZN4shop4stirImQgtstT_Li2EEES1_S1_", "shop::stir<unsigned long>"),
        ("_ZN4shop4fillITnDaLi3EEEvv", "shop::fill<3>"),
        ("_ZNH4shop4Cart4sizeERKS0_", "shop::Cart::size"),
        ("_ZN4shop4CartIiE4sizeEvQ5SmallIT_E", "shop::Cart<int>::size"),
        ("_ZN4shop4CartIiEFeqERKS1_S3_Q5SmallIT_E", "shop::Cart<int>::"),
        ("_ZThn8_N4shop4CartIiE3addITk5SmalllEEvT_", "non-virtual thunk to shop::Cart<int>::add"),
        ("_ZZ4mainENK3$_0clITkSt8integraliEEDaT_", "main::$_0::operator()<int>"),
        # A back-reference counts the constraint, so it must not be read as another type.
        ("_ZN4shop4swapITkNS_5SmallENS_4CartEPS2_EEvv", "shop::swap<"),
    ],
)
def test_new_cpp_mangling(symbol, frame):
    text = f"app 1 1.0: 1 cycles:\n\t1 {symbol}+0x1 (/app)\n\n"
    got = run("stackcollapse-perf", stdin=text).out
    assert got.startswith(f"app;{frame}") and not re.search(r"_Z|Small", got)


@pytest.mark.slow
def test_nothing_stays_mangled_with_a_current_clang(tmp_path):
    clang = conda_tool("clangxx", "clang++")
    app = tmp_path / "a"
    tool(clang, "-std=c++20", "-O0", "-g", PROGRAMS / "ranges.cpp", "-o", app)
    symbols = "\n".join(name for name in functions(app) if name.startswith("_Z"))
    assert len(re.findall(r"Tk|Q", symbols)) > 20
    assert "_Z" not in run("stackdemangle", stdin=symbols).out
    weights = record(app, 600).stacks
    assert matching(weights, r";shop::total;std::ranges::__sort_fn::operator\(\)<") > 10
    assert matching(weights, r"(^|;)_Z") == 0


LAMBDAS = """
volatile long sink;
namespace shop {
__attribute__((noinline)) void checkout(long n) {
  auto tax = [](long k) { for (long i = 0; i < k; i++) sink = sink + i; };
  auto postage = [](long k) { for (long i = 0; i < k; i++) sink = sink ^ i; };
  postage(n);
  tax(n);
}
}
int main(int count, char **) { shop::checkout(count); }
"""


def test_gcc_inlined_lambdas_are_numbered_as_in_the_source(tmp_path):
    app = build(tmp_path, "a.cpp", LAMBDAS, "-g", compiler="g++")
    inlined = {f[0] for f in everywhere(app, within="checkout").frames if len(f) == 2}
    assert {(name, place.split(":")[-1]) for name, place in inlined} == {
        ("shop::checkout::{lambda#1}::operator()", "5"),
        ("shop::checkout::{lambda#2}::operator()", "6"),
    }


OPENMP = """
volatile double sink;
void heat(int n) {
#pragma omp parallel for
  for (int i = 0; i < n; i++) sink = sink + i;
}
void cool(int n) {
#pragma omp parallel for
  for (int i = 0; i < n; i++) sink = sink - i;
}
"""


@pytest.mark.parametrize("compiler", ["gcc", "clang", "conda"])
@pytest.mark.parametrize("source", ["a.c", "a.cpp"])
def test_openmp_bodies_count_with_their_function(compiler, source, tmp_path):
    compiler = str(conda_tool("clangxx", "clang")) if compiler == "conda" else compiler
    part = build(tmp_path, source, OPENMP, "-g", "-fopenmp", "-fPIC", "-c", compiler=compiler)
    tool("cc", "-shared", part, "-o", tmp_path / "a.so")
    found = everywhere(tmp_path / "a.so", within="omp")
    for line, function in [(5, "heat"), (9, "cool")]:
        inside = [frames for frames in found.frames if frames[0][1].endswith(f":{line}")]
        folded = "".join(f"{name} 1\n" for frames in inside for name, _ in frames)
        kept = run("stackfilter", "--reroot", function, stdin=folded).out
        assert stacks(kept) == stacks(run("stackfilter", stdin=folded).out) != {}


def test_instances_under_legacy_rust_mangling(tmp_path):
    app = compile_program("instances.rs", tmp_path / "a", "-g")
    if not any(name.startswith("_ZN9instances8checksum") for name in functions(app)):
        pytest.skip("this Rust no longer uses the legacy mangling")
    merged = everywhere(app, within="checksum").frames
    assert {frames[-1][0] for frames in merged} == {"instances::checksum"}
    apart = everywhere(app, "--instances", within="checksum").chains
    for kind in ["u8", "u32"]:
        pattern = f"^instances::checksum::<{kind}>;.*;instances::widen::<{kind}>"
        assert any(re.search(pattern, chain) for chain in apart)


def test_instances_keep_overloads_apart(tmp_path):
    text = """
        int weigh(int n) { return n + 1; }
        int weigh(const char *s) { return *s; }
        template <class T> T half(T n) { return n / 2; }
        int main() { return half(2L) + weigh(1) + weigh(""); }
    """
    app = build(tmp_path, "a.cpp", text, "-O0")
    assert everywhere(app, within="_Z").chains == {"weigh", "half<long>"}
    apart = {"weigh(int)", "weigh(char const*)", "half<long>(long)"}
    assert everywhere(app, "--instances", within="_Z").chains == apart
    sample = "app 1 1.0: 1 cycles:\n\t1 weigh(char const*)+0x1 (/app)\n\n"
    assert run("stackcollapse", "--instances", stdin=sample).out == "app;weigh(char const*) 1\n"
    assert run("stackcollapse", "--instances", stdin=sample).err == ""


INSTANCES = """\
main;a::checksum::<u8> 1
main;a::checksum::<u32>;mix 2
main;b;a::checksum::<u32>::{closure#0} 4
main;a::checksum::<(u32, u8)> 8
"""


@pytest.mark.parametrize(
    "typed, total",
    [("checksum", 15), ("checksum::<u32>", 6), ("a::checksum<u8>", 1), ("checksum<(u32,u8)>", 8)],
)
def test_naming_one_instance_selects_it_alone(typed, total):
    kept = stacks(run("stackfilter", "--reroot", typed, stdin=INSTANCES).out)
    assert sum(kept.values()) == total
    callers = run("stackreport", "--callers", typed, stdin=INSTANCES).out
    assert f"{100 * total / 15:.1f}%" in callers


def test_naming_an_instance_that_is_not_there():
    ask = ["stackfilter", "--reroot", "checksum::<i64>"]
    assert "a::checksum::<u32>" in run(*ask, stdin=INSTANCES, status=1).err
    assert "--instances" in run(*ask, stdin="main;a::checksum 1\n", status=1).err


ASSEMBLY = r"""
__asm__(".text\n.globl crunch\ncrunch: call helper\n again: dec %rdi\n jnz again\n ret\n"
        "helper: nop\n done: ret\n");
void crunch(long);
int main(void) { crunch(1); }
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the test is written in x86-64 code")
def test_labels_of_loops_are_not_functions(tmp_path):
    app = build(tmp_path, "a.c", ASSEMBLY)
    at = {row.split()[-1]: row.split()[0] for row in tool("nm", app).splitlines()}
    labels = [int(at[name], 16) for name in ["crunch", "again", "helper", "done"]]
    names = [frames[0][0] for frames in lookup(app, addresses=labels).frames]
    assert names == ["crunch", "crunch", "helper", "helper"]


@pytest.mark.parametrize("link", ["-pie", "-static"])
def test_split_unnamed(link, tmp_path):
    whole = build_inlined(tmp_path / "whole", link)
    tool("strip", whole, "-o", tmp_path / "a")
    for name in ["outer", "main"]:
        code = functions(whole)[name]
        assert lookup(tmp_path / "a", addresses=code).chains == {"[a]"}
        found = lookup(tmp_path / "a", "--split-unnamed", addresses=code)
        assert found.chains == {f"[a+{code.start:#x}]"}


def test_instructions_of_an_unnamed_function(tmp_path):
    whole = build_inlined(tmp_path / "whole")
    tool("strip", whole, "-o", tmp_path / "a")
    name = f"[a+{functions(whole)['outer'].start:#x}]"
    data = tmp_path / "data"
    run("stackrecord", "-o", data, "--", tmp_path / "a")
    assert name in run("stackreport", "--split-unnamed", data).out
    assert (
        matching(record(tmp_path / "a", options=["--split-unnamed"]).stacks, re.escape(name)) > 50
    )
    listing = run("stackreport", "--annotate", name, "--asm", data).out
    assert len(re.findall(r"(?m)^ *\d+\.\d%.* [a-z]{2,}", listing)) > 1, listing


def test_unnamed_code_is_nobodys_heaviest_function():
    def sample(*frames):
        return "nginx 1 1.0: 1 cycles:\n" + "".join(f"\t1 {frame}\n" for frame in frames) + "\n"

    zlib, own = "(/usr/lib/libz.so.1)", "[unknown] (/opt/nginx)"
    start = [own, own, "__libc_start_main (/usr/lib/libc.so.6)", own]
    text = 9 * sample(f"[unknown] {zlib}", f"deflate {zlib}", *start) + sample(*start)
    picture = run("flamegraph", stdin=text).out
    heading = re.findall(r"<text[^>]*>([^<]*)<", picture)
    assert heading[heading.index("90.0%") - 1] == "deflate"
    assert not [line for line in heading if line.startswith("Your heaviest")]


CLASSES = """
struct Pan { volatile int heat; void stir(int n) { for (int i = 0; i < n; i++) heat = heat + i; } };
struct Pot { Pan pan; volatile long lid; } pot;
__attribute__((noinline)) void cook(int n) { pot.pan.stir(n); pot.lid = n; }
int main(int count, char **) { cook(count); }
"""


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_split_dwarf_with_gcc_type_units(version, tmp_path):
    flags = [version, "-gsplit-dwarf", "-fdebug-types-section"]
    found = everywhere(build(tmp_path, "a.cpp", CLASSES, *flags, compiler="g++"), within="cook")
    assert "cook;Pan::stir" in found.chains and found.status == "complete"


@pytest.mark.parametrize("package", ["kept.debug.dwp", "kept.dwp"])
def test_package_beside_a_debug_file(package, tmp_path):
    flags = ["-gdwarf-4", "-gsplit-dwarf", "-Wl,--build-id"]
    app = build(tmp_path, "a.cpp", CLASSES, *flags, compiler="g++")
    code, folder = functions(app)["_Z4cooki"], tmp_path / "symbols/deep"
    folder.mkdir(parents=True)
    tool("dwp", "-e", app, "-o", folder / package)
    for part in tmp_path.glob("*.dwo"):
        part.unlink()
    shutil.copy(app, folder / "kept.debug")
    tool("strip", app)
    found = lookup(app, "--debug-dir", tmp_path / "symbols", addresses=code)
    assert "cook;Pan::stir" in found.chains and found.status == "complete"


def test_the_mark_of_skipped_callers():
    header, mark = "app 1 1.0: 1 cycles:\n", "\t0 [skipped] ([unknown])\n\n"
    text = f"{header}\t1 inner (/app)\n\t2 outer (/app)\n{mark}{header}{mark}"
    assert run("stackcollapse-perf", stdin=text).out == "app 1\nouter;inner 1\n"
