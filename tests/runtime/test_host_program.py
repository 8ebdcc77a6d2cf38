"""A launcher's control flow, its kernels' arguments, and what the translator and the loader refuse."""

import base64
import random
import re
import struct
from pathlib import Path

import pytest

from flydsl.codeobject import CodeObjectError
from flydsl.compiler.host_program import UnsupportedHostOperation
from flydsl.runtime import Executable, LaunchError, bytecode, devices
from support.launchers import code_object, executable, launch, taking, translate

WORD = taking("i64")


def reported(program, *slots):
    return [word for each in program.plan([slot % 2**64 for slot in slots]) for word in each.arguments]


def test_the_opcodes_are_those_of_the_interpreter():
    header = (Path(__file__).parents[2] / "src/runtime/program.h").read_text(encoding="utf-8")
    assert re.findall(r"ROW\((\w+), k", header) == bytecode.OPCODES


def test_a_launch_has_its_settings():
    body = launch(grid="%a, %b, %c", block="%c, %a, %b", smem="%b", stream="%s")
    (seen,) = executable("%a: i64, %b: i64, %c: i64, %s: i64", body, taking()).plan([2, 3, 4, 2**63 + 5])
    assert seen == ("k", (2, 3, 4), (4, 2, 3), 3, 2**63 + 5, ())


def test_a_launcher_may_launch_nothing():
    assert Executable(b"", translate("", ""), "gfx942").plan([]) == []


def test_arguments_have_the_bytes_that_c_gives_them():
    kinds = ("i8", "f16", "vector<3xi16>", "vector<4xf32>", "!llvm.ptr<1>", "i1")
    body = """
        %half = arith.constant 1.5 : f16
        %pattern = arith.constant dense<[1, -2, 3]> : vector<3xi16>
        %splat = vector.broadcast %x : f32 to vector<4xf32>
        %tenth = arith.constant 0.1 : f32
        %mixed = vector.insert %tenth, %splat[2] : f32 into vector<4xf32>
        %moved = llvm.getelementptr %p[%n] : (!llvm.ptr<1>, i8) -> !llvm.ptr<1>, f32
        %flag = arith.trunci %n : i8 to i1
    """
    names = ("n", "half", "pattern", "mixed", "moved", "flag")
    body += launch(*(f"%{name}: {kind}" for name, kind in zip(names, kinds, strict=True)))
    program = executable("%n: i8, %x: f32, %p: !llvm.ptr<1>", body, taking(*kinds))
    words = reported(program, -3, *struct.unpack("<I", struct.pack("<f", 7.0)), 0x1000)
    expected = struct.pack("<b7x e6x 3h2x 4f Q ?7x", -3, 1.5, 1, -2, 3, 7, 7, 0.1, 7, 0x1000 - 12, True)
    assert struct.pack("<7Q", *words) == expected


def test_vectors_compute_lane_by_lane():
    body = """
        %v = vector.from_elements %a, %b : vector<2xi64>
        %w = arith.constant dense<[10, 100]> : vector<2xi64>
        %product = arith.muli %v, %w : vector<2xi64>
        %turned = vector.shuffle %product, %v [1, 2] : vector<2xi64>, vector<2xi64>
        %less = arith.cmpi slt, %a, %b : i64
        %chosen = arith.select %less, %turned, %product : vector<2xi64>
        %x = vector.extract %chosen[0] : i64 from vector<2xi64>
        %y = vector.extract %chosen[1] : i64 from vector<2xi64>
    """
    program = executable("%a: i64, %b: i64", body + launch("%x: i64") + launch("%y: i64"), WORD)
    assert (reported(program, 2, 3), reported(program, 3, 2)) == ([300, 2], [30, 200])


def test_branches_choose_launches_and_values():
    body = f"""
        %r = scf.if %first -> i64 {{
          scf.if %second {{ {launch("%zero: i64")} }}
          scf.yield %a : i64
        }} else {{
          %next = arith.addi %a, %one : i64
          scf.yield %next : i64
        }}
        {launch("%r: i64")}
    """
    program = executable("%first: i1, %second: i1, %a: i64", body, WORD)
    assert [reported(program, *flags, 7) for flags in ((1, 1), (1, 0), (0, 1), (2, 1))] == [[0, 7], [7], [8], [8]]


COUNTING = f"""
    scf.for %i = %start to %stop step %step : i8 {{
      %wide = arith.extsi %i : i8 to i64
      {launch("%wide: i64")}
    }} loc("/home/someone/user.py":12:0)
"""


@pytest.mark.parametrize("bounds", [(0, 5, 1), (3, 3, 1), (5, 0, 1), (-7, 8, 3), (100, 127, 20), (-128, 127, 127)])
def test_a_loop_counts_as_range_does(bounds):
    program = executable("%start: i8, %stop: i8, %step: i8", COUNTING, WORD)
    assert reported(program, *bounds) == [i % 2**64 for i in range(*bounds)]


def test_carried_values_may_swap():
    body = """
        %r:3 = scf.for %i = %zero to %n step %one iter_args(%a = %zero, %b = %one, %c = %n) -> (i64, i64, i64) : i64 {
          %sum = arith.addi %a, %b : i64
          scf.yield %b, %sum, %a : i64, i64, i64
        }
    """
    program = executable("%n: i64", body + launch("%r#0: i64") + launch("%r#2: i64"), WORD)
    assert [reported(program, n) for n in (0, 1, 10)] == [[0, 0], [1, 0], [55, 34]]


def test_a_while_loop_finds_the_greatest_common_divisor():
    body = """
        %r:2 = scf.while (%x = %a, %y = %b) : (i64, i64) -> (i64, i64) {
          %more = arith.cmpi ne, %y, %zero : i64
          scf.condition(%more) %y, %x : i64, i64
        } do {
        ^bb0(%y: i64, %x: i64):
          %rest = arith.remui %x, %y : i64
          scf.yield %y, %rest : i64, i64
        }
    """
    program = executable("%a: i64, %b: i64", body + launch("%r#1: i64"), WORD)
    assert [reported(program, *pair) for pair in ((1071, 462), (5, 0), (13, 8))] == [[21], [5], [1]]


ENDLESS = "scf.while : () -> () {{ %yes = arith.constant true\nscf.condition(%yes) }} do {{ {} scf.yield }}"
FAILURES = {
    "user.py:12: the step of a loop in the launcher must be positive": COUNTING,
    "user.py:3: the launcher divides by zero": '%r = arith.remsi %stop, %step : i8 loc("C:\\\\work\\\\user.py":3:0)',
    "too small. Nothing was launched": '%ok = arith.cmpi sgt, %step, %stop : i8\ncf.assert %ok, "too small."',
    "limit of 16777216 iterations": ENDLESS.format(""),
    "limit of 1048576 launches": ENDLESS.format(launch("%one: i64")),
}


@pytest.mark.parametrize("message", FAILURES)
def test_a_launcher_that_fails_says_why(message):
    program = executable("%start: i8, %stop: i8, %step: i8", FAILURES[message], WORD)
    with pytest.raises(LaunchError, match=re.escape(message)) as caught:
        program.plan([0, 5, 0])
    assert "someone" not in str(caught.value)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%r = llvm.load %p : !llvm.ptr -> i32", "cannot run `llvm.load`"),
        ("%r = arith.extsi %one : i64 to i128", "has no values of type i128"),
        ("%r = arith.addf %x, %x : f8E5M2", "cannot compute with f8E5M2"),
        ("%r = arith.constant dense<0> : vector<2x2xi8>", "has no values of type vector<2x2xi8>"),
    ],
)
def test_what_only_a_kernel_can_do_is_refused_with_its_line(body, message):
    with pytest.raises(
        UnsupportedHostOperation, match=re.escape(f"{message}. Move this into a @flyc.kernel")
    ) as caught:
        translate("%p: !llvm.ptr, %x: f8E5M2", f'{body} loc("user.py":9:0)')
    assert caught.value.location.start_line == 9


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (launch(kernel="other"), "the code object has no kernel `other`"),
        (launch(), "kernel `k` takes 1 arguments, but the host program passes 0"),
        (launch("%n: i32"), "argument 0 of kernel `k` has 8 bytes, but the host program passes 4"),
    ],
)
def test_a_program_must_fit_its_code_object(body, message):
    with pytest.raises(ValueError, match=message):
        executable("%n: i32", body, WORD)


@pytest.mark.parametrize("slots", [[], [1, 2], [-1], [2**64], [1.5]])
def test_wrong_slots_are_refused(slots):
    with pytest.raises(ValueError, match="the launcher takes 1 integers"):
        executable("%n: i64", launch("%n: i64"), WORD).plan(slots)


# As each version of the format stored a launcher of `n` blocks. The second makes one cluster of them.
SAMPLES = {
    1: "RkxZSAEAAAABAAAAAwAAAAAAAAAAAAAAAAAAAAAAAAABAAAAAAAAAAEAAAABAAAAawEAAAAAAAAAQAAAAABAAgAAAEACAAAAQAIAAABAAgAA"
    "AEACAAAAQAEAAABAAQAAAAEAAABAAQAAAAAAAAABAAAALgAAAAAAAAAAAAAAAAAAAAAAAA==",
    2: "RkxZSAIAAAABAAAAAwAAAAAAAAAAAAAAAAAAAAAAAAABAAAAAAAAAAEAAAABAAAAawEAAAAAAAAAQAAAAABAAgAAAEACAAAAQAIAAABAAgAA"
    "AEACAAAAQAEAAABAAQAAAAEAAABAAQAAAAAAAAACAAAANAAAAAAAAAAAAAACAAAAAgAAAC4AAAAAAAAAAAAAAAAAAAAAAAA=",
}


def test_stored_programs_of_each_version_run():
    image, device = code_object(WORD, arch="gfx1250"), devices.emulator("gfx1250")
    old, new = (Executable(image, base64.b64decode(text), "gfx1250") for text in SAMPLES.values())
    assert old.plan([5]) == new.plan([5]) == [("k", (5, 1, 1), (1, 1, 1), 0, 0, (5,))]
    old.run(device, [17])
    new.run(device, [16])
    with pytest.raises(LaunchError, match="cluster x is 17"):
        new.run(device, [17])


def test_a_program_without_clusters_keeps_the_first_version():
    assert translate("%n: i64", launch("%n: i64", grid="%n, %one, %one")) == base64.b64decode(SAMPLES[1])


def test_another_format_version_asks_for_a_new_compile():
    program = translate("", "")
    with pytest.raises(ValueError, match=r"format version 3, but this runtime reads versions 1 to 2\. Compile"):
        Executable(b"", program[:4] + struct.pack("<I", 3) + program[8:], "gfx942")


def test_cut_files_are_refused():
    image, program = code_object(WORD), translate("%start: i8, %stop: i8, %step: i8", COUNTING)
    for size in range(len(program)):
        with pytest.raises(ValueError, match="the host program is damaged"):
            Executable(image, program[:size], "gfx1100")
    for size in range(1, len(image), 97):
        with pytest.raises(CodeObjectError):
            Executable(image[:size], program, "gfx1100")


def test_altered_programs_are_refused_or_run_without_harm():
    body = "%r = arith.divsi %a, %b : i64\n%f = arith.sitofp %r : i64 to f16\n%g = math.exp %f : f16\n"
    body += "%n = arith.fptosi %g : f16 to i64\n" + launch("%n: i64")
    image, program, rng = code_object(WORD), translate("%a: i64, %b: i64", body), random.Random(0)
    outcomes = set()
    for _ in range(3000):
        altered = bytearray(program)
        altered[rng.randrange(len(altered))] = rng.choice([0, 1, 64, 65, 255, rng.randrange(256)])
        try:
            outcomes.add(len(Executable(image, bytes(altered), "gfx1100").plan([6, 3])))
        except ValueError:
            outcomes.add("refused")
    assert {1, "refused"} <= outcomes
