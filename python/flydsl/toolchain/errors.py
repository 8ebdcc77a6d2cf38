"""Turns what a worker said, printed or died of into an exception."""

from __future__ import annotations

import re
import signal
from collections.abc import Sequence

from flydsl.targets import Target
from flydsl.toolchain.pool import Outcome
from flydsl.toolchain.wire import UNEXPANDED

MAX_LINES = 40
MAX_WIDTH = 400
MAX_SUSPECTS = 5

_ERROR = re.compile(r"^(?:(?:\S+: )?error|LLVM ERROR): ", re.MULTILINE)
_FUNCTION = re.compile(r"[Ii]n function:? [@'\"]*([^\s'\"]+)")
_LINE_NUMBER = re.compile(r"\blines:(\d+)")  # an index into the line table
_NOISE = re.compile(
    r"^ +(?:0x[0-9a-f]+|t\d+): .*\n"  # the operands of a node that has no instruction
    r"|\b0x[0-9a-f]{9,}[:,]? ?"  # the addresses of nodes
    r"|(?:<unknown>|lines):\d+:0: "  # positions that mean nothing to the user
    r"|^.*lld\S*: error: target emulation unknown.*",  # lld, given no object after an earlier error
    re.MULTILINE,
)
# What follows these is for LLVM's developers: a stack dump, or a list of addresses.
_CRASH_REPORT = re.compile(
    r"^(?:PLEASE submit|Please report issues|Stack dump|Exception Code).*", re.MULTILINE | re.DOTALL
)

# LLVM's words, and what they mean to the author of a kernel.
HINTS = {
    "Cannot select": "{arch} has no instruction for this operation.",
    "requires target feature": "{arch} has no instruction for this operation.",
    UNEXPANDED: "An operand is too wide for {arch}. A load from a buffer into LDS takes over 4 bytes only on gfx950.",
    "must be LLVM type with size": "Load and store an integer of the same width, and cast it.",
    "local memory": "A workgroup on {arch} has {lds} bytes of LDS.",
    "no bitcode defines it": "Check its name, and give its file to `link_extern` as `bitcode_path`.",
    "bitcode incompatibility": "That file is damaged, or comes from a newer LLVM than this compiler's. Build it again.",
    "invalid subtarget": "The external bitcode was built for another GPU. Build it for {arch}.",
    "Unknown command line argument": "Check the names in `llvm_options`.",
}
# The provider says nothing if its linker does not start.
NO_REASON = "No reason was given, as when the linker iree-lld cannot start. Check that no virus scanner blocks it."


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
    """Whether a worker's standard error tells of an error."""
    return _ERROR.search(log) is not None


def _describe_exit(status: int) -> str:
    if status < 0:
        return f"The compiler's process ended on signal {-status} ({signal.strsignal(-status)})."
    return f"The compiler's process ended with status {status if status < 256 else hex(status)}."


def _abridge(text: str) -> list[str]:
    distinct = dict.fromkeys(filter(None, text.splitlines()))
    lines = [line if len(line) <= MAX_WIDTH else line[:MAX_WIDTH] + " ..." for line in distinct]
    return lines if len(lines) <= MAX_LINES else [*lines[:MAX_LINES], f"... and {len(lines) - MAX_LINES} more lines"]


def _suspects(inquiry: Outcome) -> list[tuple[tuple[str, int] | None, str, str]]:
    """Return the place, description and function of each operation that LLVM's complaint may be about."""
    if "suspects" in inquiry.reply:
        return inquiry.reply["suspects"]
    number, lines = _LINE_NUMBER.search(inquiry.log), inquiry.reply.get("lines", ())
    if number and 0 < int(number[1]) < len(lines):
        return [(lines[int(number[1])], "the operation is here", "")]
    return []


def explain(outcome: Outcome, target: Target, inquiry: Outcome | None = None) -> ToolchainError:
    """`inquiry` is the answer to a second request, which asked for the place of LLVM's complaint."""
    suspects = _suspects(inquiry) if inquiry else []
    blamed = {*_FUNCTION.findall(outcome.log), *(function for _, _, function in suspects)}
    kernels = outcome.reply.get("kernels", ())
    kernels = [name for name in kernels if name in blamed] or kernels
    diagnostics = [
        *outcome.reply.get("diagnostics", ()),
        *((at, text) for at, text, _ in suspects[:MAX_SUSPECTS] if at),
    ]

    said = "\n".join(f"{place[0]}:{place[1]}: {text}" if place else text for place, text in diagnostics)
    printed = _NOISE.sub("", _CRASH_REPORT.sub("", outcome.log))
    body = _abridge(printed) + _abridge(said)
    if outcome.exit_status is not None:
        body.append(_describe_exit(outcome.exit_status))
    hints = dict.fromkeys(hint for words, hint in HINTS.items() if words in printed + said)
    body += [hint.format(arch=target.arch, lds=target.family.lds_bytes) for hint in hints]
    body = body or [NO_REASON]
    names = ", ".join(f"`{name}`" for name in kernels)
    subject = f"kernel{'s' * (len(kernels) > 1)} {names}" if kernels else "the module"
    message = "\n  ".join([f"cannot compile {subject} for {target.arch}:", *body])
    return ToolchainError(message, kernels, target.arch, [place for place, _ in diagnostics if place])
