"""The two implementations, as things that answer programs. Many programs share a compile."""

import hashlib
import json
import os
import subprocess
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from flydsl import runtime
from flydsl.runtime import native
from support.oracle import harness
from support.peer import peer_python

BATCH = 32


class Program(NamedTuple):
    text: str
    hints: tuple = ()  # pairs of a name and a value

    @property
    def has_flags(self):
        return bool(self.hints) or "fastmath" in self.text


class Side:
    def __init__(self, arch):
        self.arch = arch

    def answers(self, programs):
        """What each program gave, by program. One that failed as a whole has only an "error"."""
        groups, found = defaultdict(list), {}
        for program in dict.fromkeys(programs):
            groups[program.hints, program.has_flags].append(program)
        waiting = [group[at : at + BATCH] for group in groups.values() for at in range(0, len(group), BATCH)]
        while waiting:
            batch = waiting.pop()
            reply = self.run([each.text for each in batch], batch[0].hints, batch[0].has_flags)
            if "answers" in reply:
                found |= zip(batch, reply["answers"], strict=True)
            elif (at := 0 if len(batch) == 1 else reply["culprit"]) is not None:
                found[batch[at]] = {"error": reply["error"]}
                waiting += filter(None, (batch[:at], batch[at + 1 :]))
            else:
                waiting += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
        return found


class Ours(Side):
    def run(self, *request):
        with runtime.emulate(self.arch):
            return harness.run_batch(harness.launch_here, *request)


class Upstream(Side):
    """A context manager. Its process lives until it is left, or until a program kills it."""

    def __init__(self, arch, cache=None):
        super().__init__(arch)
        self.python, self.cache, self.process = peer_python(), cache, None

    def __enter__(self):
        self.folder = tempfile.TemporaryDirectory()
        for name in ("libamdhip64.so.7", "libamdhip64.so"):
            Path(self.folder.name, name).symlink_to(native.installed_library("emulator"))
        return self

    def __exit__(self, *exception):
        self._stop()
        self.folder.cleanup()

    def _start(self):
        settings = {
            "ARCH": self.arch, "FLYDSL_GPU_ARCH": self.arch, "FLYDSL_RUNTIME_ENABLE_CACHE": "0",
            "FLYDSL_EMULATOR_TIMEOUT": "20", "LD_LIBRARY_PATH": self.folder.name,
        }  # fmt: skip
        env = {"ROCM_PATH": str(self.python.parents[1] / "rocm"), **os.environ, **settings}
        with Path(self.folder.name, "log").open("w+b") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen([self.python, "-I", harness.__file__], env=env, encoding="utf-8", **pipes)

    def _stop(self):
        if self.process:
            self.process.communicate()
        self.process = None

    def run(self, *request):
        if self.process is None:
            self._start()
        print(json.dumps(request), file=self.process.stdin, flush=True)
        if reply := self.process.stdout.readline():
            return json.loads(reply)
        self._stop()
        log = Path(self.folder.name, "log").read_text(encoding="utf-8", errors="replace")
        return {"error": f"its process ended: {log[-400:]}", "culprit": None}

    def answers(self, programs):
        if self.cache is None:
            return super().answers(programs)
        salt = Path(harness.__file__).read_bytes() + f"{self.arch} {self.python}".encode()
        files = {each: self.cache / hashlib.sha256(salt + repr(each).encode()).hexdigest() for each in programs}
        self.cache.mkdir(parents=True, exist_ok=True)
        for program, answer in super().answers([each for each in programs if not files[each].exists()]).items():
            files[program].write_bytes(zlib.compress(json.dumps(answer).encode()))
        return {program: json.loads(zlib.decompress(file.read_bytes())) for program, file in files.items()}
