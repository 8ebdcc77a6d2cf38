"""Our quick reading of bytecode, judged by `dis` on large modules of the standard library."""

import dis
import importlib
from pathlib import Path

import pytest

from flydsl.compiler.control.source import nested_code
from flydsl.compiler.reads import reads_of


@pytest.mark.parametrize("name", ["argparse", "dataclasses", "asyncio.base_events"])
def test_it_finds_what_dis_finds(name):
    text = Path(importlib.import_module(name).__file__).read_text(encoding="utf-8")
    for code in nested_code(compile(text, name, "exec")):
        steps = [step for each in nested_code(code) for step in dis.get_instructions(each)]

        def named(*endings):
            return {step.argval for step in steps if step.opname.endswith(endings) and "STORE" not in step.opname}

        reads, deleted = reads_of(code), {step.argval for step in steps if step.opname.startswith("DELETE")}
        assert {path[0] for path in reads.globals} == named("LOAD_GLOBAL", "LOAD_NAME", "OR_GLOBALS")
        assert {path[0] for path in reads.variables} | deleted == named("DEREF") & {*code.co_freevars} | deleted
        attributes = named("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
        assert reads.attributes - {"__dict__"} == attributes - {"__dict__"}
        assert {module.lstrip(".") for module, _ in reads.imports} == named("IMPORT_NAME")


def test_imports_keep_their_level_and_their_names():
    code = compile("def f():\n import a.b\n from ..c import d, e\n return g.h.i(j)", "text", "exec")
    assert reads_of(code).imports == {("a.b", ()), ("..c", ("d", "e"))}
    assert reads_of(code).globals == {("g", "h", "i"), ("j",)}
