"""Check that the types work for a kernel's author, with mypy and with pyright.

library   pyright accepts the code that is written in the language. `mypy` itself reads all of the package.
programs  both accept the examples, the manual's code and tests/typecheck, and report each mistake that is planted
          there. They see the package as an installed one.
any       few annotations contain `Any`.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import any_count
import page_code
from common import BUILD, ROOT, TaskError, remove_folder, run_task

PROGRAMS = BUILD / "typecheck"
MISTAKE = "  # mistake: "  # it ends a line that both checkers must report
FEWEST_MISTAKES = 20
MOST_ANY = 0.15

# The default environment lacks these, so each gets a module that has every name.
_ABSENT = ("transformers", "diffusers")
_STAND_IN = "from typing import Any\n\ndef __getattr__(name: str) -> Any: ...\n"
# The settings that the manual recommends. mypy also skips torch, which would take it a minute to read.
_MYPY_SETTINGS = """\
[mypy]
check_untyped_defs = True
allow_redefinition = True
strict_equality = True
[mypy-torch.*]
follow_imports = skip
follow_imports_for_stubs = True
"""
_PYRIGHT_SETTINGS = {"typeCheckingMode": "standard", "enableTypeIgnoreComments": False}


class Finding(NamedTuple):
    file: Path
    line: int
    message: str


def _output(folder: Path, *command: str) -> str:
    """Run a checker. To both, a folder on Python's path is one of installed packages, which need `py.typed`."""
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "MYPYPATH": ""}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, encoding="utf-8", check=False)
    if done.returncode not in (0, 1) or (done.returncode and not done.stdout):
        raise TaskError(f"{command[0]} could not do its work:\n{done.stdout}{done.stderr}")
    return done.stdout


def mypy(folder: Path) -> list[Finding]:
    cache = ROOT / ".mypy_cache" / "programs"
    lines = _output(folder, "mypy", "--output=json", f"--cache-dir={cache}", ".").splitlines()
    return [
        Finding(folder / each["file"], each["line"], f"{each['message']} [{each['code']}]")
        for each in map(json.loads, filter(None, lines))
        if each["severity"] == "error"
    ]


def pyright(folder: Path) -> list[Finding]:
    """With `--outputjson`, its launcher does not ask the network for a newer release."""
    report = json.loads(_output(folder, "pyright", "--outputjson", "--pythonpath", sys.executable))
    if not report["summary"]["filesAnalyzed"]:
        raise TaskError(f"pyright found no file to check in {folder}.")
    return [
        Finding(Path(each["file"]), each["range"]["start"]["line"] + 1, f"{each['message']} [{each.get('rule')}]")
        for each in report["generalDiagnostics"]
        if each["severity"] != "information"
    ]


def _has_pyright() -> bool:
    if sys.platform == "linux" or shutil.which("pyright"):
        return True
    print("pyright is pinned for Linux only, so it checks nothing here.")
    return False


def _show(checker: str, finding: Finding) -> None:
    print(f"{finding.file.relative_to(ROOT).as_posix()}:{finding.line}: {checker}: {finding.message}")


def check_library() -> bool:
    """pyproject.toml names the folders."""
    findings = pyright(ROOT) if _has_pyright() else []
    for finding in findings:
        _show("pyright", finding)
    return not findings


def _gather_programs() -> dict[Path, Path]:
    """Copy them out of reach of the project's settings. Return, for each copy, the file with the same line numbers."""
    files = [*ROOT.glob("examples/*.py"), *ROOT.glob("tests/typecheck/*.py")]
    programs = {(file.name, file): file.read_text(encoding="utf-8") for file in files}
    for number, page in enumerate(page_code.pages()):
        if script := page_code.script_of(page):
            programs[f"page_{number}.py", page] = script
    others = {f"{name}.py": _STAND_IN for name in _ABSENT}
    others |= {"mypy.ini": _MYPY_SETTINGS, "pyrightconfig.json": json.dumps(_PYRIGHT_SETTINGS)}
    remove_folder(PROGRAMS)
    PROGRAMS.mkdir(parents=True)
    for name, text in ({name: text for (name, _), text in programs.items()} | others).items():
        (PROGRAMS / name).write_text(text, encoding="utf-8")
    return {PROGRAMS / name: origin for name, origin in programs}


def check_programs() -> bool:
    origins = _gather_programs()
    planted = {
        (origin, number): line.partition(MISTAKE)[2]
        for copy, origin in origins.items()
        for number, line in enumerate(copy.read_text(encoding="utf-8").splitlines(), 1)
        if MISTAKE in line
    }
    if len(planted) < FEWEST_MISTAKES:
        print(f"Only {len(planted)} lines of tests/typecheck have `{MISTAKE.strip()}`, not {FEWEST_MISTAKES}.")
    is_well = len(planted) >= FEWEST_MISTAKES
    for checker in (mypy, pyright) if _has_pyright() else (mypy,):
        findings = [each._replace(file=origins.get(each.file, each.file)) for each in checker(PROGRAMS)]
        others = [each for each in findings if each[:2] not in planted]
        missed = sorted(planted.keys() - {each[:2] for each in findings})
        for finding in (*others, *(Finding(*place, f"missed: {planted[place]}") for place in missed)):
            _show(checker.__name__, finding)
        caught = f"{len(planted) - len(missed)} of {len(planted)} planted mistakes"
        print(f"{checker.__name__} reports {caught}, and {len(others)} other things, in {len(origins)} programs.")
        is_well &= not (others or missed)
    return is_well


def check_any() -> bool:
    with_any, total = any_count.count(ROOT / "python")
    rows = [(folder, with_any[folder], total[folder]) for folder in sorted(total)]
    print("Annotations that contain Any:")
    for name, some, every in (*rows, (f"all but {any_count.EXEMPT}", with_any.total(), total.total())):
        print(f"  {name:20} {some:5} of {every:5} {some / every:6.1%}")
    is_well = with_any.total() < MOST_ANY * total.total()
    if not is_well:
        print(f"They must be under {MOST_ANY:.0%}. Keep Any for values that really may be anything.")
    return is_well


CHECKS: dict[str, Callable[[], bool]] = {"library": check_library, "programs": check_programs, "any": check_any}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", choices=CHECKS, help="by default, all")
    if failed := [name for name in parser.parse_args().checks or CHECKS if not CHECKS[name]()]:
        raise TaskError(f"These checks of types failed: {', '.join(failed)}.")


if __name__ == "__main__":
    run_task(main)
