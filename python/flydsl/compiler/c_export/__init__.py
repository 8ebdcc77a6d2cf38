"""Exports a compiled launcher to C: a header, and an object file that needs HIP's library and nothing of ours."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from string import Template

import flydsl
from flydsl.compiler.artifact import Artifact
from flydsl.compiler.c_export import arguments, statements
from flydsl.errors import CompileError
from flydsl.runtime import bytecode
from flydsl.runtime.abi import Parameter
from flydsl.utils import env

SCHEMA_VERSION = 2  # of the metadata, as upstream numbers it
_WINDOWS = sys.platform == "win32"
_LINKER_FLAGS = ("-lamdhip64",) if _WINDOWS else ("-lamdhip64", "-lm")
_COMPILER_FLAGS = ("-c", "-O2", "-ffp-contract=off", *(() if _WINDOWS else ("-fPIC",)))
_BYTES_IN_A_LINE = 28
# Names that Python allows a function, and C or C++ does not.
_KEYWORDS = frozenset(
    "asm auto bool case catch char const default delete do double enum explicit export extern false float "  # noqa: SIM905
    "friend goto inline int long mutable namespace new operator private protected public register restrict short "
    "signed sizeof static struct switch template this throw true typedef typename union unsigned using virtual void "
    "volatile xor errno main".split()
)


def _filled(template: str, **values: object) -> str:
    return Template(Path(__file__).with_name(template).read_text(encoding="utf-8")).substitute(values)


def _byte_list(data: bytes) -> str:
    lines = (data[start : start + _BYTES_IN_A_LINE] for start in range(0, len(data), _BYTES_IN_A_LINE))
    return ",\n".join(",".join(map(str, line)) for line in lines) or "0"


def _metadata(name: str, artifact: Artifact, passed: list[arguments.Argument]) -> str:
    facts = {
        "abi": [argument.facts for argument in passed],
        "arch": artifact.target.arch,
        "backend": "rocm",
        "flydsl_version": flydsl.__version__,
        "linker_flags": _LINKER_FLAGS,
        "metadata_symbol": f"{name}__metadata",
        **{f"module_{step}_symbol": f"{name}__module_{step}" for step in ("init", "load", "unload")},
        "return_abi": {"ctype": "int32", "kind": "status", "success": 0},
        "schema_version": SCHEMA_VERSION,
        "symbol": name,
    }
    return json.dumps(facts, sort_keys=True)


def sources(artifact: Artifact, parameters: Mapping[str, Parameter], name: str) -> tuple[str, str]:
    """The header and the C source."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or name in _KEYWORDS:
        raise ValueError(
            f"{name!r} cannot name a C function. Pass another `function_prefix`, of letters, digits and `_`."
        )
    passed, program = arguments.of(name, parameters), bytecode.read(artifact.host_program)
    kernels = list(dict.fromkeys(site.kernel for site in program.sites))
    header = _filled(
        "header.h.in",
        name=name,
        NAME=name.upper(),
        arch=artifact.target.arch,
        flags=" ".join(_LINKER_FLAGS),
        schema=SCHEMA_VERSION,
        count=len(passed),
        layouts="".join(argument.typedef for argument in passed),
        declared=", ".join(argument.declaration for argument in passed) or "void",
        names=", ".join(argument.name for argument in passed),
        addresses=", ".join(argument.address for argument in passed) or "0",
    )
    source = _filled(
        "launcher.c.in",
        name=name,
        image=_byte_list(artifact.code_object),
        metadata=statements.quoted(_metadata(name, artifact, passed)),
        kernel_count=len(kernels),
        kernels="".join(f"{statements.quoted(kernel)}, " for kernel in kernels),
        registers=", ".join(f"{value}u" for value in program.registers),
        body="\n".join(f"  {line}" for line in (*arguments.reads(passed), *statements.of(program, kernels))),
    )
    return header, source


def _compiler() -> list[str] | None:
    if chosen := env.system.c_compiler:
        return [chosen] if shutil.which(chosen) else [word.strip('"') for word in shlex.split(chosen, posix=False)]
    hip = [str(folder / "bin") for folder in env.installation("HIP_PATH")]
    path = os.pathsep.join([*env.system.program_path, *hip])
    return next(([found] for name in ("cc", "gcc", "clang") if (found := shutil.which(name, path=path))), None)


def export(artifact: Artifact, parameters: Mapping[str, Parameter], folder: Path, file: str, name: str) -> None:
    """Write `file` with the suffixes of a header, a C source and an object file."""
    header, source = sources(artifact, parameters, name)
    folder.mkdir(parents=True, exist_ok=True)
    code, built = folder / f"{file}.c", folder / (file + (".obj" if _WINDOWS else ".o"))
    built.unlink(missing_ok=True)
    (folder / f"{file}.h").write_text(header, encoding="utf-8")
    code.write_text(source, encoding="utf-8")
    cure = f"Set CC to GCC or Clang, or add {code} to your own build."
    if (compiler := _compiler()) is None:
        raise CompileError(f"there is no C compiler on PATH to make {built.name}. {cure}")
    command = [*compiler, *_COMPILER_FLAGS, str(code), "-o", str(built)]
    try:
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    except OSError as error:
        raise CompileError(f"cannot run the C compiler {compiler[0]}: {error}. {cure}") from None
    if done.returncode:
        raise CompileError(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}{cure}")
