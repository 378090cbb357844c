"""Runs `native`'s kernels as ARM64 code: cross-compiled, in one process of qemu-user."""

import hashlib
import shutil
import struct
import subprocess
import tempfile
import threading
import weakref
from pathlib import Path

from lazytensor.platforms.native import Native

import lazytensor as lt
from lazytensor.runtime import flags

COMPILERS = {
    "arm64-gcc": "aarch64-linux-gnu-gcc",
    "arm64-clang": "clang --target=aarch64-linux-gnu",
}
_PACKAGES = "qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross clang"
# A request is a kernel's path, its arguments and its arrays, each after its size. The answer is
# the kernel's flags and the arrays as it has left them.
_SERVER = """
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  for (long head[2]; fread(head, sizeof head, 1, stdin); fflush(stdout)) {
    const long tasks = head[0], count = head[1];
    long sizes[count];
    void* blocks[count];
    for (long k = 0; k < count; k++) {
      fread(&sizes[k], sizeof(long), 1, stdin);
      fread(blocks[k] = calloc(sizes[k] + 1, 1), 1, sizes[k], stdin);
    }
    void* library = dlopen(blocks[0], RTLD_NOW);
    if (!library) return fputs(dlerror(), stderr), 1;
    int (*run)(void**, void*, long, long) = dlsym(library, "run");
    const int raised = run(blocks + 2, blocks[1], 0, tasks);
    fwrite(&raised, sizeof raised, 1, stdout);
    for (long k = 2; k < count; k++) fwrite(blocks[k], 1, sizes[k], stdout);
    for (long k = 0; k < count; k++) free(blocks[k]);
    dlclose(library);
  }
}
"""


def _stop(process, folder):
    process.communicate()
    shutil.rmtree(folder)


class Arm(Native):
    def __init__(self, name):
        if not all(map(shutil.which, ("qemu-aarch64", "aarch64-linux-gnu-gcc"))):
            raise lt.PlatformError(f"{name} needs Debian's {_PACKAGES}")
        super().__init__(COMPILERS[name])
        self.name, self._lock = name, threading.Lock()
        self._folder = Path(tempfile.mkdtemp())
        command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", self._built(_SERVER)]
        self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        weakref.finalize(self, _stop, self._server, self._folder)

    def _built(self, source, *options):
        path = self._folder / hashlib.sha256(source.encode()).hexdigest()
        command = [*self.toolchain.command, *options, "-w", "-x", "c", "-", "-o", path, "-lm"]
        subprocess.run(command, input=source.encode(), check=True)
        return path

    def joined(self, actions):
        """Each kernel is a process of its own."""
        return actions

    def has_compiled(self, source):
        return True

    def compile(self, source):
        return self._built(source, *self.toolchain.flags, "-shared")

    def launcher(self, function, rendered):
        def launch(arrays, arguments):
            assert all(array.flags.c_contiguous for array in arrays)
            memories = [array.reshape(-1).view("u1") for array in arrays]
            blocks = [bytes(function), arguments, *map(bytes, memories)]
            request = [struct.pack("2q", rendered.tasks, len(blocks))]
            request += [struct.pack("q", len(block)) + block for block in blocks]
            with self._lock:
                self._server.stdin.write(b"".join(request))
                self._server.stdin.flush()
                (raised,) = struct.unpack("i", self._server.stdout.read(4))
                for memory, sent in zip(memories, blocks[2:], strict=True):
                    if (left := self._server.stdout.read(len(sent))) != sent:
                        memory.data[:] = left
            if raised:
                flags.raised.append(raised)

        return launch
