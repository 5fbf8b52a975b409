"""cargo flamegraph, with real cargo on workspaces that need no registry."""

import os
import shlex
import subprocess

import pytest
from kit import BIN, need, run, rust_version, share, stacks

CORE = """
#[inline(always)]
fn mix(x: u64) -> u64 { std::hint::black_box(x.wrapping_mul(31) ^ (x >> 3)) }
#[inline(never)]
pub fn spin(who: &str) {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    println!("ran {who} {arguments:?} checked={}", cfg!(debug_assertions));
    let mut x = 1;
    for _ in 0..if cfg!(debug_assertions) { 8_000_000 } else { 60_000_000 } { x = mix(x) }
}
#[test]
fn unit() { spin("engine-unit") }
"""
APP = """
fn main() {
    engine::spin(if cfg!(feature = "fast") { "app+fast" } else { "app" });
    println!("usual={} in {}", cfg!(feature = "usual"), std::env::var("CARGO_PKG_NAME").unwrap());
    std::process::exit(std::env::args().any(|word| word == "fail") as i32 * 7)
}
#[test]
fn unit() { engine::spin("app-bin-unit") }
"""


def package(name, more=""):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{more}\n'


def main_of(who):
    return f'fn main() {{ engine::spin("{who}") }}'


USES_ENGINE = '[dependencies]\nengine = { path = "../engine" }\n'
FILES = {
    "Cargo.toml": '[workspace]\nmembers = ["my-app", "engine", "tool"]\nresolver = "2"\n',
    "engine/Cargo.toml": package("engine"),
    "engine/src/lib.rs": CORE,
    "my-app/Cargo.toml": package("my-app", USES_ENGINE)
    + '[features]\ndefault = ["usual"]\nusual = []\nfast = []\n'
    + '[[bench]]\nname = "speed"\nharness = false\n',
    "my-app/src/main.rs": APP,
    "my-app/src/lib.rs": '#[test]\nfn unit() { engine::spin("app-lib-unit") }',
    "my-app/examples/demo.rs": main_of("demo"),
    "my-app/examples/broken.rs": "fn main() { missing() }",
    "my-app/tests/whole.rs": '#[test]\nfn whole() { engine::spin("whole") }',
    "my-app/benches/speed.rs": main_of("speed"),
    "tool/Cargo.toml": package("tool", 'default-run = "second"\n' + USES_ENGINE),
    "tool/src/bin/first.rs": main_of("first"),
    "tool/src/bin/second.rs": main_of("second"),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture(autouse=True)
def cargo_environment(monkeypatch):
    need("cargo")
    for name in list(os.environ):
        if name.startswith(("CARGO_PROFILE_", "CARGO_TARGET_DIR", "CARGO_BUILD_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CARGO_NET_OFFLINE", "true")
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my workspace")
    write(folder, FILES)
    return folder


def profile(folder, line, **more):
    return run("cargo-flamegraph", "flamegraph", *shlex.split(line), cwd=folder, **more)


def test_the_everyday_command(workspace):
    folder = workspace / "my-app"
    command = ["cargo", "flamegraph", "--", "two words", "--bin"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout == 'ran app ["two words", "--bin"] checked=false\nusual=true in my-app\n'
    weights = stacks(run("stackfilter", "--only-own-code", folder / "flamegraph.svg").out)
    assert share(weights, "engine::spin") > 80
    assert share(weights, "engine::mix") > 10, "the inlined function is missing"
    assert "engine::" in done.stderr.split("Your heaviest functions")[1]
    assert all((workspace / name).read_text() == text for name, text in FILES.items())


@pytest.mark.parametrize(
    "where, line, expected",
    [
        (".", "--bin my-app --release", "ran app []"),
        (".", "", "ran second []"),
        (".", "-p tool@0.1", "ran second []"),
        ("tool/src", "", "ran second []"),
        ("tool", "-b first", "ran first []"),
        ("engine", "--manifest-path ../my-app/Cargo.toml", "ran app []"),
        (".", "--example demo -- x", 'ran demo ["x"]'),
        (".", "--test whole -- --nocapture", "ran whole"),
        (".", "--bench speed -- x", 'ran speed ["x", "--bench"] checked=false'),
        (".", "--bench speed -- --bench", 'ran speed ["--bench"]'),
        ("engine", "--unit-test -- --nocapture", "ran engine-unit"),
        (".", "--unit-test my-app --unit-test-kind lib -- --nocapture", "ran app-lib-unit"),
        ("my-app", "--unit-test --unit-test-kind bin -- --nocapture", "ran app-bin-unit"),
        (".", "--unit-bench engine -- --test --nocapture", "ran engine-unit"),
        ("my-app", "--lib -z -- --nocapture", "ran app-lib-unit"),
        ("my-app", "--dev", "checked=true"),
        ("my-app", "--dev -f fast --no-default-features", "app+fast [] checked=true\nusual=false"),
    ],
)
def test_choosing_a_target(workspace, tmp_path, where, line, expected):
    picture = tmp_path / "out.svg"
    assert expected in profile(workspace / where, f"-o {picture} {line}").out
    assert "engine::spin" in run("stackcollapse", picture).out


def test_a_target_triple_and_folder(workspace, tmp_path):
    version = subprocess.check_output(["rustc", "-vV"], text=True)
    triple = version.split("host: ")[1].split()[0]
    done = profile(workspace, f"-b first --target {triple} --target-dir {tmp_path} -j1 --offline")
    assert f"profiling {tmp_path}/{triple}/release/first" in done.err


@pytest.mark.parametrize(
    "line, status, message",
    [
        ("--bin nope", 1, "no binary named 'nope'; choose one:\n    -p my-app --bin my-app"),
        ("-p nope", 1, "no package 'nope'"),
        ("-p engine", 1, "no binary in package engine"),
        ("-p my-app --unit-test", 1, "--unit-test my_app --unit-test-kind lib"),
        ("--example broken", 1, "cannot find function `missing`"),
        ("--manifest-path nowhere/Cargo.toml", 1, "cannot read the workspace"),
        ("--bin a --example b", 2, "--bin and --example"),
        ("--lib --bin a", 2, "--lib and --bin"),
        ("input.json", 2, "go after --"),
    ],
)
def test_mistakes(workspace, tmp_path, line, status, message):
    done = profile(workspace, f"-o {tmp_path}/out.svg {line}", status=status)
    assert message in done.err and not os.listdir(tmp_path)


def test_several_binaries_and_no_default(tmp_path):
    programs = dict.fromkeys(["src/bin/a.rs", "src/bin/b.rs"], "fn main() {}")
    write(tmp_path, {"Cargo.toml": package("two"), **programs})
    assert "choose one:\n    --bin a\n    --bin b\n" in profile(tmp_path, "", status=1).err


def test_a_shared_library_from_a_build_script(tmp_path):
    need("cc")
    script = """fn main() {
        let out = std::env::var("OUT_DIR").unwrap();
        let flags = ["-shared", "-fPIC", "burn.c", "-o", &format!("{out}/libburn.so")];
        assert!(std::process::Command::new("cc").args(flags).status().unwrap().success());
        println!("cargo:rustc-link-search=native={out}\\ncargo:rustc-link-lib=burn");
    }"""
    files = {
        "Cargo.toml": package("linked"),
        "build.rs": script,
        "burn.c": "void burn(void) { for (volatile int i = 0; i < 100000000; i++); }",
        "src/main.rs": 'extern "C" { fn burn(); } fn main() { unsafe { burn() } }',
    }
    write(tmp_path, files)
    profile(tmp_path, "")
    assert share(stacks(run("stackcollapse", tmp_path / "flamegraph.svg").out), "burn") > 50


@pytest.mark.parametrize("flags", ["", "--target-dir built/"])
def test_the_program_gets_what_cargo_run_gives_it(flags, tmp_path):
    built = tmp_path / ("built" if flags else "target")
    script = f"""fn main() {{
        println!("cargo:rustc-link-search=native={built}/own\\ncargo:rustc-env=FLAVOUR=a=b");
        println!("cargo:rustc-link-search={built}-not");
    }}"""
    main = 'fn main() { for (k, v) in std::env::vars() { println!("{k}={v}") } }'
    write(tmp_path, {"Cargo.toml": package("asks"), "build.rs": script, "src/main.rs": main})
    lines = profile(tmp_path, flags, status=None).out.splitlines()
    given = dict(line.split("=", 1) for line in lines if "=" in line)
    assert given["FLAVOUR"] == "a=b" and given["OUT_DIR"].startswith(f"{built}/")
    folders = given["LD_LIBRARY_PATH"].split(":")
    assert folders[:3] == [f"{built}/own", f"{built}/release", f"{built}/release/deps"]


SHOW = 'for (k, v) in std::env::vars() { println!("{k}={v:?}") }'
CONFIG = """include = ["more/a.toml", { path = "absent.toml", optional = true }, "more/b.toml"]
[env]
PLAIN = "tab\\t\\u00e9"
LITERAL = 'c:\\new'
INHERITED = "ignored"
FORCED = { value = "forced", force = true }
FROM_SCRIPT = { value = "ignored", force = true }
DATA = { value = "data", relative = true }
"""


@pytest.mark.parametrize("verb, target", [("run", ""), ("test", "--test cli")])
def test_the_environment_is_cargos(verb, target, tmp_path, monkeypatch):
    if rust_version() < (1, 94):
        pytest.skip("cargo includes files from 1.94 on")
    files = {
        "Cargo.toml": package("me-ter", 'authors = ["a", "b"]').replace("0.1.0", "1.2.3-rc.1+x"),
        "build.rs": 'fn main() { println!("cargo:rustc-env=FROM_SCRIPT=1") }',
        "src/main.rs": f"fn main() {{ {SHOW} }}",
        "tests/cli.rs": f"#[test] fn show() {{ println!(); {SHOW} }}",
        ".cargo/config.toml": CONFIG,
        ".cargo/more/a.toml": '[env]\nPLAIN = "a"\nBOTH = "a"\nA = {value = "a", relative = true}',
        ".cargo/more/b.toml": '[env]\nBOTH = "b"\n[profile.dev]\ndebug = 0',
    }
    write(tmp_path, files)
    monkeypatch.setenv("INHERITED", "kept")
    monkeypatch.setenv("FORCED", "lost")
    line = f"""{target} --config 'env.GIVEN="x"' -- --nocapture"""
    theirs = subprocess.check_output(["cargo", verb, *shlex.split(line)], cwd=tmp_path, text=True)
    ours = profile(tmp_path, f"--dev {line}", status=None)
    # rustup sets its own, and the libraries of the toolchain are listed in another way.
    others = ("CARGO=", "CARGO_HOME=", "RUST", "LD_LIBRARY_PATH=", "SSL_CERT")
    wanted = {row for row in theirs.splitlines() if '="' in row and not row.startswith(others)}
    assert wanted - set(ours.out.splitlines()) == set() and 'BOTH="b"' in wanted
    assert ("CARGO_BIN_EXE_me-ter=" in ours.out) == (verb == "test")
    assert "turn debug info off" in ours.err


def test_unstable_flags_reach_cargo(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")
    done = profile(workspace, f"-o {tmp_path}/out.svg -Zno-such-flag", status=1)
    assert "unknown `-Z` flag specified: no-such-flag" in done.err


@pytest.mark.parametrize("other", ["--release", "--profile bench"])
def test_two_profiles_are_refused(other, tmp_path):
    assert "each choose a profile" in profile(tmp_path, f"--dev {other}", status=2).err


def test_a_test_that_fails_outside_its_package_gets_a_hint(tmp_path):
    test = '#[test] fn reads() { std::fs::read("src/lib.rs").unwrap(); }'
    write(tmp_path, {"Cargo.toml": package("reads"), "src/lib.rs": test})
    said = profile(tmp_path / "src", "--unit-test", status=101).err
    assert f"cargo would run it in {tmp_path};" in said


def test_a_program_that_links_std_dynamically(tmp_path):
    write(tmp_path, {"Cargo.toml": package("dynamic"), "src/lib.rs": CORE})
    write(tmp_path, {"src/main.rs": 'fn main() { dynamic::spin("dynamic") }'})
    env = {**os.environ, "RUSTFLAGS": "-C prefer-dynamic"}
    env.pop("LD_LIBRARY_PATH", None)
    assert "ran dynamic" in profile(tmp_path, "", env=env).out


def test_the_exit_status_is_the_programs(workspace):
    profile(workspace, "-b my-app -- fail", status=7)
    profile(workspace, "-b my-app --ignore-status -- fail")


def test_without_cargo(workspace, monkeypatch):
    monkeypatch.setenv("CARGO", "no-such-cargo")
    assert "cannot run no-such-cargo" in profile(workspace, "", status=1).err


def test_the_other_flags_of_cargo_flamegraph(workspace, tmp_path):
    flags = (
        "-b first -v --freq 500 -z 2 --no-inline --post-process cat --title T1 --subtitle S1 "
        "--deterministic -i --reverse --notes N1 --min-width 0.1 --image-width 900 "
        f"--palette rust --skip-after engine::spin --output {tmp_path}/out.svg"
    )
    profile(workspace, flags)
    assert ">T1<" in (tmp_path / "out.svg").read_text()
    weights = stacks(run("stackcollapse", tmp_path / "out.svg").out)
    # A sample from before or after spin() keeps its callers.
    roots = {stack.split(";")[0] for stack in weights if "engine::spin" in stack}
    assert roots == {"engine::spin"} and share(weights, "engine::mix") == 0
    listed = run("cargo-flamegraph", "--help").out
    assert all(flag in listed for flag in ["--open", "--root", "--cmd", "--flamechart"])


CUSTOM = '[profile.my-own]\ninherits = "release"\n'


@pytest.mark.parametrize(
    "manifest, config, variable, flags, level, warning",
    [
        ("", "", None, "", "1", None),
        ("[profile.release]\nlto = false\n# debug = 2", "", None, "", "1", None),
        ("[profile.release]\ndebug = true", "", None, "", "2", None),
        ("[profile]\nrelease = { debug = false }", "", None, "", None, "RELEASE_DEBUG=1"),
        ("[profile.release]\nstrip = true", "", None, "", "1", "RELEASE_STRIP=none"),
        ("[profile.release]\ndebug = 0", "profile.release.debug = 2", None, "", "2", None),
        ("", "profile.release.debug = 0", "2", "", "2", None),
        ("", "", None, "--config profile.release.debug=2", "2", None),
        (CUSTOM, "", None, "--profile my-own", "1", None),
        (CUSTOM, "[profile.release]\ndebug = 2", None, "--profile my-own", "2", None),
        ("", "", None, "--dev", "2", None),
    ],
)
def test_the_users_debug_settings_win(
    tmp_path, monkeypatch, manifest, config, variable, flags, level, warning
):
    """A wrapper notes what rustc is told, and stops the build there."""
    wrapper = '#!/bin/sh\ncase "$*" in *src/main.rs*) echo "$*" > told; exit 1;; esac\nexec "$@"\n'
    files = {"Cargo.toml": package("one", manifest), ".cargo/config.toml": config}
    write(tmp_path, {**files, "src/main.rs": "fn main() {}", "wrapper": wrapper})
    (tmp_path / "wrapper").chmod(0o755)
    monkeypatch.setenv("RUSTC_WRAPPER", str(tmp_path / "wrapper"))
    if variable:
        monkeypatch.setenv("CARGO_PROFILE_RELEASE_DEBUG", variable)
    done = profile(tmp_path / "src", flags, status=1)
    told = (tmp_path / "told").read_text()
    assert f"debuginfo={level}" in told if level else "debuginfo=" not in told
    assert ("strip=" in told) == bool(warning)
    assert warning in done.err if warning else "Your settings" not in done.err


def test_benchmarks_within_a_library(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")  # #[bench] is not stable
    source = """#![feature(test)]
        extern crate test;
        #[bench]
        fn adding(b: &mut test::Bencher) { b.iter(|| (0..99u64).map(test::black_box).sum::<u64>()) }
    """
    write(tmp_path, {"Cargo.toml": package("sums"), "src/lib.rs": source})
    done = profile(tmp_path, "--unit-bench --own-code")
    assert "ns/iter" in done.out and "sums::adding" in done.err
    folded = run("stackcollapse", tmp_path / "flamegraph.svg").out
    assert "sums::adding" in folded and ";test::" not in folded
