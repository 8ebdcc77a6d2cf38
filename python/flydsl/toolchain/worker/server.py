"""Answers the parent's requests, and ends the process when the parent has gone or has long asked nothing."""

from __future__ import annotations

import contextlib
import gc
import os
import queue
import sys
import threading

from flydsl.toolchain import wire


def _leave(scratch: str) -> None:
    try:
        import shutil

        os.chdir(os.pardir)
        shutil.rmtree(scratch, ignore_errors=True)
    finally:
        os._exit(0)


def _listen(descriptor: int, requests: queue.SimpleQueue[wire.Message], scratch: str) -> None:
    """Keep reading during a compile, which does not hold the GIL, so as to see the pipe close at once."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            requests.put(wire.receive(descriptor))
    _leave(scratch)


def _take_pipes() -> tuple[int, int]:
    """Move the pipes off descriptors 0 and 1, which LLVM prints to and lld inherits."""
    pipes = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.platform == "win32":
        import msvcrt

        for pipe in pipes:
            msvcrt.setmode(pipe, os.O_BINARY)
    return pipes


def _crash_quietly() -> None:
    """An abort is an answer like any other: it must leave no core file and open no dialog."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.environ["LLVM_DISABLE_SYMBOLIZATION"] = "1"


def serve(scratch: str, idle_seconds: float) -> None:
    """Answer the parent's requests, until it goes or asks nothing for `idle_seconds`."""
    incoming, outgoing = _take_pipes()
    _crash_quietly()
    os.chdir(scratch)
    os.environ.pop("GLIBC_TUNABLES", None)  # what speeds this process up would slow each short run of lld by a quarter
    requests: queue.SimpleQueue[wire.Message] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests, scratch), daemon=True).start()

    def report(message: wire.Message) -> None:
        try:
            wire.send(outgoing, message)
        except OSError:
            _leave(scratch)

    from flydsl._mlir import _visual_cpp
    from flydsl.toolchain.worker.backend import Backend

    _visual_cpp.lend_to_children()
    gc.freeze()
    gc.enable()
    backend = Backend(scratch)
    if requests.empty():
        backend.warm_up()
    with contextlib.suppress(queue.Empty):
        while True:
            report({**backend.answer(report, wire.Request(**requests.get(timeout=idle_seconds))), "done": True})
    _leave(scratch)
