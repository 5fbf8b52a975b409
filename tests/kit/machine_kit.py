"""An emulated machine with Debian's own kernel, without KVM or a network.

It is where tests change kernel settings, use cgroups and sudo, and record everything. It is ten or
more times slower than a real one, so its tests assert shapes and not speeds.
"""

import fcntl
import os
import platform
import shlex
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
from initramfs import Initramfs
from kit import BUILD, CACHE, EXAMPLES, ROOT, SANITIZED, compile_program, need, stacks

CPU_NAMES = {"amd64": "x86_64", "arm64": "aarch64"}
# QEMU 7.2's cmpxchg16b can leave junk in the flags, and an interrupt just then is a double fault.
BOARDS = {"amd64": ["-cpu", "max,cx16=off"], "arm64": ["-machine", "virt", "-cpu", "cortex-a72"]}
# With a thread for each processor, QEMU 7.2 can keep a stale translation of code that another
# processor has patched. Linux patches itself at boot and for perf events, and then panics.
ACCELERATOR = "tcg,thread=single"
CONSOLES = {"amd64": "ttyS0", "arm64": "ttyAMA0"}
SEARCHED = "/opt/flamekit/bin:/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin"
SETTINGS = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n",
    "etc/group": "root:x:0:\nuser:x:1000:\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/pam.d/sudo": "".join(
        f"{kind} required /lib/pam_permit.so\n" for kind in ("auth", "account", "session")
    ),
}
SUDOERS = """\
Defaults env_reset, secure_path=/usr/bin:/usr/sbin:/bin:/sbin
user ALL=(ALL:ALL) NOPASSWD: ALL
"""


@cache
def files_for(architecture):
    folder = CACHE / "machine" / architecture
    subprocess.run([ROOT / "scripts" / "machine-files", architecture, folder], check=True)
    return folder


def compiler_for(architecture):
    return "cc" if architecture == "amd64" else "aarch64-linux-gnu-gcc"


@cache
def build_for(architecture):
    if architecture == "amd64":
        return BUILD
    need(compiler_for(architecture))
    root, build = files_for(architecture) / "root", BUILD / architecture
    libraries = [root / top / "aarch64-linux-gnu" for top in ("usr/lib", "lib")]
    flags = f"-isystem {root}/usr/include -isystem {root}/usr/include/aarch64-linux-gnu"
    link_flags = " ".join(f"-L{folder} -Wl,-rpath-link,{folder}" for folder in libraries)
    options = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_C_COMPILER": compiler_for(architecture),
        "CMAKE_SYSROOT": root,
        "CMAKE_BUILD_TYPE": "None",
        "CMAKE_C_FLAGS": f"-O1 {flags}",
        "CMAKE_EXE_LINKER_FLAGS": link_flags,
        "CMAKE_MODULE_LINKER_FLAGS": link_flags,
        "FLAMEKIT_CAIRO": "OFF",
        "FLAMEKIT_WERROR": "ON",
    }
    env = {**os.environ, "PKG_CONFIG_LIBDIR": str(libraries[0] / "pkgconfig")}
    env["PKG_CONFIG_SYSROOT_DIR"] = str(root)
    defines = [f"-D{name}={value}" for name, value in options.items()]
    subprocess.run(["cmake", "-S", ROOT, "-B", build, *defines], env=env, check=True)
    subprocess.run(["cmake", "--build", build, "--parallel", "2"], env=env, check=True)
    return build


def make_root(architecture):
    packages, build = files_for(architecture) / "root", build_for(architecture)
    triplet = f"{CPU_NAMES[architecture]}-linux-gnu"
    tops = [Path("/"), packages] if architecture == "amd64" else [packages]
    folders = [top / part / triplet for top in tops for part in ("lib", "usr/lib")]
    root = Initramfs([*folders, packages / "usr/libexec/sudo"])
    for folder in "proc sys run root sbin usr/bin usr/sbin usr/local/bin".split():
        root.add_folder(folder)
    for folder in ("tmp", "home/user"):
        root.add_folder(folder, 0o1777)
    root.add_text("init", (ROOT / "tests/machine/init").read_text(), 0o755)
    root.add_program("bin/busybox", next(packages.glob("**/bin/busybox")))
    root.add_library("libgcc_s.so.1")
    for path, text in SETTINGS.items():
        root.add_text(path, text)
    for path in [*build.glob("bin/*"), *build.glob("lib*/flamekit/*")]:
        place = Path("opt/flamekit", path.relative_to(build))
        if path.is_symlink():
            root.add_link(place, path.readlink())
        else:
            root.add_program(place, path)
    if architecture == "amd64":
        root.add_program("usr/bin/sudo", packages / "usr/bin/sudo", 0o4755)
        root.add_program("usr/libexec/sudo/sudoers.so", packages / "usr/libexec/sudo/sudoers.so")
        root.add_program("lib/pam_permit.so", next(packages.glob("**/security/pam_permit.so")))
        root.add_text("etc/sudoers", SUDOERS, 0o440)
    return root


class Machine:
    def __init__(self, architecture, qemu):
        self.architecture, self.qemu = architecture, qemu
        self.read_until(b"@ready")

    def read_until(self, mark):
        """Returns the words after the mark. What comes before it is the kernel's."""
        said = b""
        while mark not in (line := self.qemu.stdout.readline()):
            assert line, f"the machine has stopped: {said.decode(errors='replace')}"
            said += line
        return line.split(mark)[1].split()

    def put(self, path, content):
        """Write a file that anyone can read and run."""
        self.qemu.stdin.write(b"%d %s\n" % (len(content), path.encode()) + content)
        self.qemu.stdin.flush()
        status, *sizes = map(int, self.read_until(b"@done"))
        stdout, stderr = (self.qemu.stdout.read(size) for size in sizes)
        out, err = (text.decode(errors="replace") for text in (stdout, stderr))
        return SimpleNamespace(returncode=status, stdout=stdout, out=out, err=err)

    def sh(self, script, user=False, status=0):
        """Run busybox's sh in an empty folder, as root or as an ordinary user who may use sudo.

        Our programs are on PATH. The result is like that of kit.run().
        """
        script = f'PATH={SEARCHED}; cd "$(mktemp -d)" || exit\n{script}'
        if user:
            script = f"su user -c {shlex.quote(script)}"
        done = self.put("/run/job", script.encode())
        assert status is None or done.returncode == status, done.out + done.err
        return done

    def folded(self, script, **how):
        """The same for a script that prints folded stacks, which `.stacks` has."""
        done = self.sh(script, **how)
        done.stacks = stacks(done.out)
        return done

    def install(self, name, *flags):
        """Compile NAME.c of examples/ or tests/programs/, and put it on PATH."""
        example = EXAMPLES / f"{name}.c"
        with tempfile.TemporaryDirectory() as folder:
            source, compiler = example if example.exists() else f"{name}.c", self.compiler
            program = compile_program(source, Path(folder, name), *flags, compiler=compiler)
            self.put(f"/usr/local/bin/{name}", program.read_bytes())

    @property
    def compiler(self):
        return compiler_for(self.architecture)

    @contextmanager
    def setting(self, name, value):
        """A sysctl, for a while."""
        old = self.sh(f"sysctl -n {name}").out.strip()
        self.sh(f"sysctl -w {name}={value}")
        try:
            yield
        finally:
            self.sh(f"sysctl -w {name}={old}")


@contextmanager
def boot(architecture="amd64", kernel="6.1", processors=2, programs=()):
    """A running Machine. amd64 has the kernels 6.1 and 6.12, and sudo; arm64 has 6.1.

    `programs` are put on PATH beforehand, which is much faster for large ones than install().
    """
    if SANITIZED:
        pytest.skip("a build with sanitizers is not for the emulated machine")
    if platform.machine() != "x86_64":
        pytest.skip("the emulated machine is made from an x86-64 build")
    emulator = f"qemu-system-{CPU_NAMES[architecture]}"
    need(emulator, "apt-get", "readelf")
    # Another test process must not configure the build while this one reads it.
    with open(BUILD / f"{architecture}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        root = make_root(architecture)
    with tempfile.NamedTemporaryFile() as image:
        for program in programs:
            root.add_program(f"usr/local/bin/{program.name}", program)
        root.write(image)
        image.flush()
        # Nothing here needs guarding, and emulating the guards is slow.
        kernel_flags = "quiet loglevel=1 panic=-1 mitigations=off cryptomgr.notests"
        # On a busy host, the kernel would take a late timer for a broken one, and panic.
        kernel_flags += " no_timer_check"
        command = [
            *[emulator, "-accel", ACCELERATOR, "-nic", "none", *BOARDS[architecture]],
            *["-smp", str(processors), "-m", "2G", "-no-reboot", "-nodefaults"],
            *[
                "-display",
                "none",
                "-chardev",
                "stdio,id=line,signal=off",
                "-serial",
                "chardev:line",
            ],
            *["-kernel", files_for(architecture) / f"vmlinuz-{kernel}", "-initrd", image.name],
            *["-append", f"console={CONSOLES[architecture]} {kernel_flags}"],
        ]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qemu:
            try:
                yield Machine(architecture, qemu)
            finally:
                qemu.kill()
