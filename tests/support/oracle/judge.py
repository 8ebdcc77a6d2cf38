"""Tells where two answers to one program differ: in what is refused, in types, in numbers, in memory, or in flags."""

import base64
import re

import numpy as np

# Where a program allows approximations: a few units in the last place, and the error of the hardware's functions.
TOLERANCES = {"bf16": 2.0**-5, "f16": 2.0**-8, "f32": 2.0**-16, "f64": 2.0**-20}


def numbers(result):
    bits, lane = base64.b64decode(result["bits"]), result["lane"]
    if lane == "bf16":
        return (np.frombuffer(bits, "u2").astype("u4") << 16).view("f4")
    codes = {"f16": "f2", "f32": "f4", "f64": "f8", "i16": "i2", "i32": "i4", "i64": "i8", "index": "i8"}
    return np.frombuffer(bits, codes.get(lane, "i1"))


def _first_difference(ours, theirs, agree):
    if agree.all():
        return None
    at = np.flatnonzero(~agree)
    return f"{len(at)} of {len(agree)} differ; at {at[:4].tolist()}: {ours[at[:4]]} here, {theirs[at[:4]]} upstream"


def _result_difference(ours, theirs, is_exact):
    if "error" in ours:
        return f"refused here: {ours['error']}"
    kinds = [f"{each['form']} of {each['lane']}" for each in (ours, theirs)]
    a, b = numbers(ours), numbers(theirs)
    if kinds[0] != kinds[1] or len(a) != len(b):
        return "{} here, {} upstream".format(*kinds)
    if a.dtype.kind != "f":
        return _first_difference(a, b, a == b)
    if is_exact:
        return _first_difference(a, b, (a == b) & (np.signbit(a) == np.signbit(b)) | np.isnan(a) & np.isnan(b))
    tolerance = TOLERANCES[ours["lane"]]
    return _first_difference(a, b, np.isclose(a, b, tolerance, 8 * tolerance, equal_nan=True))


def _flag_differences(ours, theirs):
    """The two may spell a function with other instructions, but neither may grant LLVM what the other does not."""
    for name in sorted(ours.keys() & theirs.keys()):
        if set(ours[name]) - {""} != set(theirs[name]) - {""}:
            yield f"{name} has the flags {ours[name]} here, {theirs[name]} upstream"
    granted = {flags for each in theirs.values() for flags in each} | {""}
    for name in sorted(ours.keys() - theirs.keys()):
        if set(ours[name]) - granted:
            yield f"{name} has the flags {ours[name]} here, and nothing has them upstream"


def differences(program, ours, theirs):
    """What upstream refuses is no difference. We take more than it does."""
    if "error" in theirs:
        return
    if "error" in ours:
        yield f"refused here: {ours['error']}"
        return
    lines = re.findall(r"^ *(keep\(.*)", program.text, re.MULTILINE)
    if len(ours["kept"]) != len(theirs["kept"]):
        yield f"{len(ours['kept'])} results here, {len(theirs['kept'])} upstream"
    for number, (mine, yours) in enumerate(zip(ours["kept"], theirs["kept"], strict=False)):
        line = lines[number] if len(lines) == len(ours["kept"]) else f"result {number}"
        is_exact = not (program.has_flags or "# approximate" in line)
        if "error" not in yours and (found := _result_difference(mine, yours, is_exact)):
            yield f"{line}\n    {found}"
    if ours["memory"] != theirs["memory"]:
        if None in (ours["memory"], theirs["memory"]):
            yield f"memory is written only {'here' if ours['memory'] else 'upstream'}"
        else:
            a, b = (np.frombuffer(base64.b64decode(each["memory"]), "u2") for each in (ours, theirs))
            yield f"16-bit words of memory: {_first_difference(a, b, a == b)}"
    if not any("error" in each for each in theirs["kept"]):
        yield from _flag_differences(ours["flags"], theirs["flags"])
