"""Turns what a worker said, printed or died of into an exception."""

from __future__ import annotations

import re
import signal
from collections.abc import Sequence

from flydsl.targets import Target
from flydsl.toolchain.pool import Outcome

MAX_LINES = 40
MAX_WIDTH = 400

_ERROR = re.compile(r"^(?:\S+: )?error: ", re.MULTILINE)
# What follows these is for LLVM's developers: a stack dump, or a list of addresses.
_CRASH_REPORT = re.compile(r"^(?:PLEASE submit|Please report issues|Stack dump|Exception Code).*", re.M | re.S)

# LLVM's words, and what they mean to the author of a kernel.
HINTS = {
    "Cannot select": "{arch} has no instruction for this operation.",
    "local memory": "A workgroup on {arch} has {lds} bytes of LDS.",
    "Unknown command line argument": "Check the names in `llvm_options`.",
}


class ToolchainError(RuntimeError):
    """A module did not compile. `locations` holds the (file, line) of each diagnostic that has one."""

    def __init__(
        self, message: str, kernels: Sequence[str] = (), arch: str = "", locations: Sequence[tuple[str, int]] = ()
    ) -> None:
        super().__init__(message)
        self.kernels = tuple(kernels)
        self.arch = arch
        self.locations = tuple(locations)


def reports_error(log: str) -> bool:
    return _ERROR.search(log) is not None


def _describe_exit(status: int) -> str:
    if status < 0:
        return f"The compiler's process ended on signal {-status} ({signal.strsignal(-status)})."
    return f"The compiler's process ended with status {status if status < 256 else hex(status)}."


def _abridge(text: str) -> list[str]:
    lines = [line if len(line) <= MAX_WIDTH else line[:MAX_WIDTH] + " ..." for line in text.splitlines() if line]
    return lines if len(lines) <= MAX_LINES else [*lines[:MAX_LINES], f"... and {len(lines) - MAX_LINES} more lines"]


def explain(outcome: Outcome, target: Target) -> ToolchainError:
    kernels = outcome.reply.get("kernels", ())
    diagnostics = outcome.reply.get("diagnostics", ())
    said = "\n".join(f"{place[0]}:{place[1]}: {text}" if place else text for place, text in diagnostics)
    printed = _CRASH_REPORT.sub("", outcome.log)
    body = _abridge(printed) + _abridge(said)
    if outcome.exit_status is not None:
        body.append(_describe_exit(outcome.exit_status))
    for words, hint in HINTS.items():
        if words in printed:
            body.append(hint.format(arch=target.arch, lds=target.family.lds_bytes))
    names = ", ".join(f"`{name}`" for name in kernels)
    subject = f"kernel{'s' * (len(kernels) > 1)} {names}" if kernels else "the module"
    message = "\n  ".join([f"cannot compile {subject} for {target.arch}:", *body])
    return ToolchainError(message, kernels, target.arch, [place for place, _ in diagnostics if place])
