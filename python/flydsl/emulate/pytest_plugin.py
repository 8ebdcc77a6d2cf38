"""`pytest --flydsl-targets=gfx942,gfx1100` runs the tests on the emulator once for each target, with its checks on.

Each target gets a pytest process of its own, since kernels and skip conditions ask for the architecture while they are
imported. The first process collects nothing, and reports the others' results as its own.
"""

from __future__ import annotations

import json
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Generator, Iterator

import pytest

from flydsl import emulate
from flydsl.targets import Target

_CHILD = "FLYDSL_PYTEST_CHILD"
_MARK = b"flydsl-pytest:"  # pytest's own text shares the child's output
_LAST_WORDS_SECONDS = 2
_ORDINARY = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add `--flydsl-targets` and its companions."""
    group = parser.getgroup("flydsl")
    group.addoption(
        "--flydsl-targets",
        metavar="ARCHS",
        help="run the tests on the emulator for each of these architectures, with commas; or `families` or `all`",
    )
    group.addoption("--flydsl-no-checks", action="store_true", help="leave the emulator's sanitizer off")


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    """With `--flydsl-targets`, run the tests in a child for each target, and report them here."""
    if (names := config.getoption("flydsl_targets")) and not hasattr(config, "workerinput"):
        if os.environ.pop(_CHILD, None):
            config.pluginmanager.register(_Sender(config))
        else:
            try:
                config.pluginmanager.register(_Driver(config, emulate.emulated_targets(names)))
            except ValueError as error:
                raise pytest.UsageError(f"--flydsl-targets: {error}") from None
            config.option.numprocesses, config.option.dist = 0, "no"  # pytest-xdist works in the children
    return (yield)


@pytest.fixture(scope="session")
def flydsl_target() -> Target:
    """The `flydsl.targets.Target` that the tests are running on."""
    from flydsl.runtime import devices

    return devices.default_target()


class _Sender:
    """In a child: passes every report up."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.output = os.fdopen(os.dup(1), "wb")  # before pytest captures it

    def _send(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        data = self.config.hook.pytest_report_to_serializable(config=self.config, report=report)
        self.output.write(b"\n" + _MARK + json.dumps(data, default=str).encode() + b"\n")
        self.output.flush()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._send(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._send(report)

    def pytest_unconfigure(self) -> None:
        self.output.close()


def _lines(child: subprocess.Popen[bytes]) -> Iterator[bytes]:
    """A child's output, until it ends. The pipe may stay open for longer, in a process that a test has left behind."""
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    assert child.stdin and child.stdout
    output = child.stdout

    def read() -> None:
        with output as pipe:
            rest = b""
            while data := pipe.read(65536):
                *whole, rest = (rest + data).split(b"\n")
                for line in whole:
                    lines.put(line + b"\n")
        lines.put(b"")

    child.stdin.close()
    threading.Thread(target=read, daemon=True).start()
    while True:
        has_ended = child.poll() is not None
        try:
            if not (line := lines.get(timeout=_LAST_WORDS_SECONDS)):
                return
            yield line
        except queue.Empty:
            if has_ended:
                return


class _Driver:
    """In the first process: runs the children."""

    def __init__(self, config: pytest.Config, targets: list[str]) -> None:
        self.config, self.targets = config, targets

    def pytest_report_header(self) -> str:
        checks = "off" if self.config.getoption("flydsl_no_checks") else "on"
        return f"flydsl: on the emulator as {', '.join(self.targets)}, with the checks {checks}"

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool:
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        reporter = self.config.pluginmanager.get_plugin("terminalreporter")
        if reporter is not None:
            reporter._show_progress_info = False  # the total is not known beforehand
        for arch in self.targets:
            if reporter is not None:
                reporter.write_sep("-", arch)
            for report in self._reports(arch):
                self._replay(session, report, arch)
            if session.shouldfail:
                raise session.Failed(session.shouldfail)
        return True

    def _reports(self, arch: str) -> Iterator[pytest.TestReport | pytest.CollectReport]:
        start, hook = self.config.invocation_params, self.config.hook
        variables = emulate.environment(arch, sanitize=not self.config.getoption("flydsl_no_checks"))
        command, said = [sys.executable, "-m", "pytest", *map(str, start.args)], []
        pipe, variables[_CHILD] = subprocess.PIPE, "1"
        child = subprocess.Popen(
            command, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, cwd=start.dir, env=variables
        )
        try:
            for line in _lines(child):
                if line.startswith(_MARK):
                    data = json.loads(line[len(_MARK) :])
                    if isinstance(data["longrepr"], list):  # a skip's place and reason
                        data["longrepr"] = tuple(data["longrepr"])
                    yield hook.pytest_report_from_serializable(config=self.config, data=data)
                else:
                    said.append(line.decode(errors="replace").rstrip())
        except BaseException:
            child.kill()
            raise
        finally:
            child.wait()
        if self.config.getoption("collectonly") or self.config.getoption("capture") == "no":
            print(*filter(None, said), sep="\n")
        if child.returncode not in _ORDINARY:
            text = "\n".join([f"pytest ended with status {child.returncode}:", *list(filter(None, said))[-60:]])
            yield pytest.CollectReport("pytest", "failed", text, [])

    def _replay(self, session: pytest.Session, report: pytest.TestReport | pytest.CollectReport, arch: str) -> None:
        hook = self.config.hook
        report.nodeid += f"@{arch}" if "::" in report.nodeid else f"::{arch}"
        if isinstance(report, pytest.CollectReport):
            hook.pytest_collectreport(report=report)
            return
        path, line, name = report.location
        report.location = (path, line, f"{name}@{arch}")
        vars(report).pop("node", None)  # pytest-xdist's worker
        if report.when == "setup":
            session.testscollected += 1
            hook.pytest_runtest_logstart(nodeid=report.nodeid, location=report.location)
        hook.pytest_runtest_logreport(report=report)
        if report.when == "teardown":
            hook.pytest_runtest_logfinish(nodeid=report.nodeid, location=report.location)
