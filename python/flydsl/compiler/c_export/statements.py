"""Translates a host program into C statements over the registers `r`. launcher.c.in has what they call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from flydsl.runtime.bytecode import FLOAT_FUNCTIONS, FLOAT_TYPES, Instruction, Program, Site

_FLOATS = {FLOAT_TYPES["f32"]: "f32", FLOAT_TYPES["f64"]: "f64"}
_FUNCTIONS = {
    "roundeven": "nearbyint({a})",
    "rsqrt": "1 / sqrt({a})",
    "powf": "pow({a}, {b})",
    "atan2": "atan2({a}, {b})",
}

# {a} and {b} are the operands, unsigned; {sa} and {sb} are signed; {w} is their width.
_INTEGER = {
    "ZeroExtend": "{a}",
    "SignExtend": "{sa}",
    "Add": "{a} + {b}",
    "Subtract": "{a} - {b}",
    "Multiply": "{a} * {b}",
    "MultiplyHighSigned": "(__int128){sa} * {sb} >> {w}",
    "MultiplyHighUnsigned": "(unsigned __int128){a} * {b} >> {w}",
    "And": "{a} & {b}",
    "Or": "{a} | {b}",
    "Xor": "{a} ^ {b}",
    "ShiftLeft": "{b} < 64 ? {a} << {b} : 0",
    "ShiftRightSigned": "{sa} >> ({b} < 64 ? {b} : 63)",
    "ShiftRightUnsigned": "{b} < 64 ? {a} >> {b} : 0",
    "MinSigned": "{sa} < {sb} ? {a} : {b}",
    "MinUnsigned": "{a} < {b} ? {a} : {b}",
    "MaxSigned": "{sa} > {sb} ? {a} : {b}",
    "MaxUnsigned": "{a} > {b} ? {a} : {b}",
    "CompareSigned": "(RELATION({sa}, {sb}) & {detail}) != 0",
    "CompareUnsigned": "(RELATION({a}, {b}) & {detail}) != 0",
    "CountLeadingZeros": "{a} ? __builtin_clzll({a}) - (64 - {w}) : {w}",
    "CountTrailingZeros": "{a} ? __builtin_ctzll({a}) : {w}",
    "CountOnes": "__builtin_popcountll({a})",
    "SignedToFloat": "of_{to}({sa})",
    "UnsignedToFloat": "of_{to}({a})",
}
# These fail if {b} is zero.
_CHECKED = {
    "DivideSigned": "quotient_({sa}, {sb}, 0)",
    "FloorDivideSigned": "quotient_({sa}, {sb}, -1)",
    "CeilDivideSigned": "quotient_({sa}, {sb}, 1)",
    "RemainderSigned": "{sb} == -1 ? 0 : {sa} % {sb}",
    "DivideUnsigned": "{a} / {b}",
    "CeilDivideUnsigned": "{a} / {b} + ({a} % {b} != 0)",
    "RemainderUnsigned": "{a} % {b}",
    "Require": "{a}",
}
# {a}, {b} and {c} are doubles here, and {f} is their type before that.
_FLOAT = {
    "FloatAdd": "of_{f}({a} + {b})",
    "FloatSubtract": "of_{f}({a} - {b})",
    "FloatMultiply": "of_{f}({a} * {b})",
    "FloatDivide": "of_{f}({a} / {b})",
    "FloatRemainder": "of_{f}(fmod({a}, {b}))",
    "FloatMinimum": "of_{f}(least_({a}, {b}, 1))",
    "FloatMaximum": "of_{f}(-least_(-{a}, -{b}, 1))",
    "FloatMinimumNumber": "of_{f}(least_({a}, {b}, 0))",
    "FloatMaximumNumber": "of_{f}(-least_(-{a}, -{b}, 0))",
    "FloatFlushDenormal": "of_{f}(fabs({a}) < LEAST_NORMAL_{f} ? copysign(0, {a}) : {a})",
    "FloatMultiplyAdd": "of_{f}(FMA_{f}({a}, {b}, {c}))",
    "FloatCompare": "(RELATION({a}, {b}) & {detail}) != 0",
    "FloatToSigned": "saturated_({a}, 1, {detail})",
    "FloatToUnsigned": "saturated_({a}, 0, {detail})",
    "FloatToFloat": "of_{to}({a})",
}


def quoted(text: str) -> str:
    """A C string. Octal escapes end by themselves, and `?` could start a trigraph."""
    plain = (chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(plain)}"'


def _float(code: int) -> str:
    if code not in _FLOATS:
        raise NotImplementedError(
            "a launcher that computes with 16-bit floats cannot be exported to C. Convert them in the kernel."
        )
    return _FLOATS[code]


def _assignment(program: Program, step: Instruction) -> Iterator[str]:
    facts = {"detail": step.detail, "to": _float(step.detail) if step.opcode.endswith("ToFloat") else ""}
    if step.opcode == "Select":
        text = f"r[{step.a}] & 1 ? r[{step.b}] : r[{step.c}]"
    elif step.opcode.startswith("Float"):
        kind = _float(step.kind)
        function = FLOAT_FUNCTIONS[step.detail] if step.opcode == "FloatFunction" else ""
        pattern = _FLOAT.get(step.opcode) or f"of_{kind}({_FUNCTIONS.get(function, function + '({a})')})"
        text = pattern.format(f=kind, **{name: f"{kind}(r[{getattr(step, name)}])" for name in "abc"}, **facts)
    else:
        for name, register in (("a", step.a), ("b", step.b)):
            facts |= {name: f"zext_(r[{register}], {step.kind})", f"s{name}": f"sext_(r[{register}], {step.kind})"}
        if step.opcode in _CHECKED:
            message = program.strings[step.c].removesuffix(" Nothing was launched.")
            yield f"if (!{facts['b']}) return refuse_({quoted(message)});"
        text = (_INTEGER | _CHECKED)[step.opcode].format(w=step.kind, **facts)
    yield f"r[{step.result}] = (uint64_t)({text});"


def _launch(site: Site, kernel: int, before: Instruction) -> Iterator[str]:
    *sizes, (stream_width, stream) = site.settings
    words, starts = list[str](), []
    for width, lanes in site.arguments:
        starts.append(f"&words[{len(words)}]")
        placed = [f"zext_(r[{lane}], {width}) << {index * width % 64}" for index, lane in enumerate(lanes)]
        full = [" | ".join(placed[start : start + 64 // width]) for start in range(0, len(lanes), 64 // width)]
        words += full + ["0"] * ((1 << (len(full) - 1).bit_length()) - len(full))
    yield f"{{ const int64_t sizes[] = {{{', '.join(f'sext_(r[{each}], {width})' for width, each in sizes)}}};"
    yield f"  uint64_t words[] = {{{', '.join([*words, '0'])}}};"
    yield f"  void *arguments[] = {{{', '.join([*starts, f'&words[{len(words)}]'])}}};"
    common = f"module, {kernel}, sizes, zext_(r[{stream}], {stream_width}), arguments"
    if before.opcode == "Cluster":
        yield f"  status = launch_clusters_({common}, r[{before.a}], r[{before.b}], r[{before.c}]);"
    else:
        yield f"  status = launch_({common});"
    yield "  if (status) return status; }"


def of(program: Program, kernels: Sequence[str]) -> Iterator[str]:
    """The C statements for a host program. `kernels` gives each kernel's number."""
    targets = {step.c for step in program.instructions if step.opcode in ("Jump", "JumpUnless")}
    for index, step in enumerate(program.instructions):
        if index in targets:
            yield f"at_{index}:;"
        if step.opcode == "Jump":
            yield f"goto at_{step.c};"
        elif step.opcode == "JumpUnless":
            yield f"if (!(r[{step.a}] & 1)) goto at_{step.c};"
        elif step.opcode == "Launch":
            site = program.sites[step.c]
            yield from _launch(site, kernels.index(site.kernel), program.instructions[index - 1 if index else 0])
        elif step.opcode != "Cluster":
            yield from _assignment(program, step)
    if len(program.instructions) in targets:
        yield f"at_{len(program.instructions)}:;"
