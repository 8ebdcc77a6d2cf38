"""The parent's side of the workers. LLVM takes options once in a process, so a worker keeps the first that it gets."""

from __future__ import annotations

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from flydsl._mlir._provider import package_folder
from flydsl.toolchain import wire

Options = tuple[str, ...]

SPARE_WORKERS = 2  # idle workers kept beyond one for each processor, for programs that switch between options
KEPT_PYTHON_VARIABLES = ("PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX")
POLL_SECONDS = 0.002
IDLE_SECONDS = 120.0  # after which a worker leaves, since most programs compile only while they start
REQUESTS_PER_WORKER = 256  # each code object becomes an attribute, which is freed only when the process ends
# LLVM frees and takes back much memory. Keeping it in the process saves about a twentieth of a compile.
MALLOC_TUNING = {"top_pad": 16 << 20, "mmap_threshold": 32 << 20, "tcache_count": 4096}


@dataclass(frozen=True)
class Outcome:
    """What came of one request."""

    reply: wire.Message  # all the worker's messages about one request, merged
    log: str  # its standard error
    exit_status: int | None  # None if it lives


def _await_data(descriptor: int) -> None:
    """On Windows, Ctrl-C interrupts a sleep but not a read from a pipe. Raises `OSError` if the pipe has closed."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor))[0]:
            time.sleep(POLL_SECONDS)


class Worker:
    """One process. It exits when its standard input closes, as that does when this process ends in any way."""

    def __init__(self) -> None:
        self.options: Options = ()
        self.served = 0
        provider_root = package_folder().parents[1]
        self.scratch = tempfile.mkdtemp(prefix="flydsl-")
        self.log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  (it lives as long as the process)
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON") or k in KEPT_PYTHON_VARIABLES}
        environment.update(dict.fromkeys(("TMPDIR", "TMP", "TEMP"), self.scratch), PYTHONUTF8="1")
        environment.setdefault("GLIBC_TUNABLES", ":".join(f"glibc.malloc.{k}={v}" for k, v in MALLOC_TUNING.items()))
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        script = Path(__file__).absolute().parent / "worker" / "start.py"
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-S", script, provider_root.absolute(), self.scratch, str(IDLE_SECONDS)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.log,
                cwd=script.parent,  # not `scratch`: a Windows console would stay there, and keep it from removal
                env=environment,
                start_new_session=True,  # with `flags`, out of reach of the terminal's Ctrl-C
                creationflags=flags,
            )
        except BaseException:
            self.log.close()
            shutil.rmtree(self.scratch, ignore_errors=True)
            raise
        assert self.process.stdin and self.process.stdout
        self.requests, self.replies = self.process.stdin, self.process.stdout

    def ask(self, request: wire.Message) -> Outcome:
        """Send a request, and wait for its answer or for the death of the process."""
        reply: wire.Message = {}
        exit_status = None
        self.served += 1
        try:
            wire.send(self.requests.fileno(), request)
            while "done" not in reply:
                _await_data(self.replies.fileno())
                reply.update(wire.receive(self.replies.fileno()))
        except (EOFError, OSError):
            self.requests.close()
            exit_status = self.process.wait()
        # The worker shares the file's position, and writes nothing between requests.
        self.log.seek(0)
        log = self.log.read().decode(errors="replace").replace("\r\n", "\n")
        self.log.seek(0)
        self.log.truncate()
        return Outcome(reply, log, exit_status)

    def is_usable(self) -> bool:
        """In a program that runs for days, the system may clear away the worker's temporary folder."""
        return self.process.poll() is None and Path(self.scratch).is_dir()

    def disconnect(self) -> None:
        """Close our ends of its pipes."""
        for file in (self.requests, self.replies, self.log):
            file.close()

    def stop(self) -> None:
        """End the process, and remove its folder."""
        self.process.kill()
        self.process.wait()
        self.disconnect()
        shutil.rmtree(self.scratch, ignore_errors=True)


class Pool:
    """The workers. At most one for each processor compiles at a time."""

    def __init__(self) -> None:
        self.size = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.slots = threading.Semaphore(self.size)
        self.lock = threading.RLock()
        self.workers: set[Worker] = set()
        self.idle: list[Worker] = []  # the longest unused first

    def _start(self) -> Worker:
        worker = Worker()
        self.workers.add(worker)
        return worker

    def _retire(self, worker: Worker) -> None:
        with self.lock:
            if worker in self.idle:
                self.idle.remove(worker)
            self.workers.discard(worker)
            worker.stop()

    def _take(self, options: Options) -> Worker:
        with self.lock:
            for worker in self.idle[::-1]:
                if not worker.is_usable():
                    self._retire(worker)
            able = [each for wanted in ((), options) for each in self.idle if each.options == wanted]
            if able:
                self.idle.remove(able[-1])
            worker = able[-1] if able else self._start()
            worker.options = options
            return worker

    def _rest(self, worker: Worker) -> None:
        with self.lock:
            self.idle.append(worker)
            if len(self.idle) > self.size + SPARE_WORKERS:
                self._retire(self.idle[0])

    def prestart(self, options: Options) -> None:
        """Start a worker in the background, unless one could serve these options."""
        with self.lock:
            if not any(worker.options in ((), options) and worker.is_usable() for worker in self.workers):
                self._rest(self._start())

    def run(self, request: wire.Request) -> Outcome:
        """Have a worker compile. If that one has just left for being idle, another is asked."""
        outcome = self._run_once(request)
        has_just_left = outcome.exit_status == 0 and not outcome.reply
        return self._run_once(request) if has_just_left else outcome

    def _run_once(self, request: wire.Request) -> Outcome:
        with self.slots:
            worker = self._take(request.llvm_options)
            outcome = None
            try:
                outcome = worker.ask(request._asdict())
            finally:
                # After Ctrl-C the worker still owes its answer, which the next caller must not get.
                if outcome is None or outcome.exit_status is not None or worker.served >= REQUESTS_PER_WORKER:
                    self._retire(worker)
                else:
                    self._rest(worker)
            return outcome

    def stop_idle(self) -> None:
        """End the workers that are not compiling."""
        with self.lock:
            while self.idle:
                self._retire(self.idle[0])


_pool = Pool()


def shared() -> Pool:
    """This process's pool."""
    return _pool


def _disown_workers() -> None:
    """In a forked child, let go of the parent's workers: a pipe held open here would keep them alive."""
    global _pool  # noqa: PLW0603
    for worker in _pool.workers:
        worker.disconnect()
        worker.process.returncode = 0  # not this process's child, so never to be waited for or signalled
    _pool = Pool()


def _before_fork() -> None:
    _pool.lock.acquire()


def _after_fork() -> None:
    _pool.lock.release()


atexit.register(lambda: shared().stop_idle())
if sys.platform != "win32":
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork,
        after_in_child=_disown_workers,
    )
