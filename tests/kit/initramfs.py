"""The emulated machine's root: busybox, our programs, and the libraries that they need."""

import re
import stat
import subprocess
from pathlib import Path, PurePosixPath

CONSOLE = (5, 1)


class Initramfs:
    def __init__(self, library_folders):
        self.library_folders = library_folders
        self.entries = {"dev": (stat.S_IFDIR | 0o755, b""), "dev/console": (stat.S_IFCHR, b"")}

    def add(self, path, mode, content=b""):
        path = PurePosixPath("/", path).relative_to("/")
        for parent in reversed(path.parents[:-1]):
            self.entries.setdefault(str(parent), (stat.S_IFDIR | 0o755, b""))
        self.entries[str(path)] = (mode, content)

    def add_folder(self, path, mode=0o755):
        self.add(path, stat.S_IFDIR | mode)

    def add_text(self, path, text, mode=0o644):
        self.add(path, stat.S_IFREG | mode, text.encode())

    def add_link(self, path, target):
        self.add(path, stat.S_IFLNK | 0o777, str(target).encode())

    def add_program(self, path, source, mode=0o755):
        """With its loader and libraries."""
        self.add(path, stat.S_IFREG | mode, source.read_bytes())
        headers = subprocess.check_output(["readelf", "-Wdl", source], text=True)
        for loader in re.findall(r"interpreter: (.*)\]", headers):
            self.add_library(Path(loader).name, loader)
        for name in re.findall(r"\(NEEDED\).*\[(.*)\]", headers):
            self.add_library(name)

    def add_library(self, name, path=None):
        path = path or f"/lib/{name}"
        if path.lstrip("/") not in self.entries:
            found = (folder / name for folder in self.library_folders if (folder / name).exists())
            self.add_program(path, next(found))

    def write(self, file):
        """In cpio's "newc" format."""
        entries = [*self.entries.items(), ("TRAILER!!!", (0, b""))]
        for inode, (path, (mode, content)) in enumerate(entries, 1):
            name = path.encode() + b"\0"
            device = CONSOLE if stat.S_ISCHR(mode) else (0, 0)
            fields = [inode, mode, 0, 0, 1, 0, len(content), 0, 0, *device, len(name), 0]
            for part in (b"070701" + b"".join(b"%08x" % f for f in fields) + name, content):
                file.write(part + bytes(-len(part) % 4))
