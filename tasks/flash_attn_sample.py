"""A pytest plugin that runs a seeded sample of flash-attention's own tests, which are too many for an emulator.

docs/contributing/testing.md has the command. The test functions take turns until so many cases
have run that were not skipped.
"""

import itertools
import math
import random

import pytest

LONGEST = 512
# These run each case 50 or 250 times. So they take one turn, with a single query or key, and a small head.
REPEATING = ("race_condition", "deterministic")
Case = dict[str, object]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--sample", type=int, default=60, help="how many cases to run")
    parser.addoption("--sample-seed", default="0")


def _repeats(function: str) -> bool:
    return any(word in function for word in REPEATING)


def _is_wanted(function: str, case: Case) -> bool:
    lengths = [value for name, value in case.items() if name.startswith("seqlen") and type(value) is int]
    if _repeats(function):
        return min(lengths) == 1 and case["d"] in (32, 40, 59, 64)
    return max(lengths, default=0) <= LONGEST and not case.get("dropout_p")  # those read its private dropout mask


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Replace the product of a function's parameters with some of its cases."""
    marks, function = metafunc.definition.own_markers, metafunc.function.__name__
    axes = [
        [dict(zip(names.split(","), each if "," in names else [each], strict=True)) for each in values]
        for names, values in (mark.args for mark in marks if mark.name == "parametrize")
    ]
    marks[:] = [mark for mark in marks if mark.name != "parametrize"]
    draw, count = random.Random(metafunc.config.option.sample_seed + function), metafunc.config.option.sample
    cases: list[Case] = []
    for _ in range(min(100 * count, 20 * math.prod(map(len, axes)))):
        case = {name: value for axis in axes for name, value in draw.choice(axis).items()}
        if _is_wanted(function, case) and len(cases) < (1 if _repeats(function) else count) and case not in cases:
            cases.append(case)
    ids = [",".join(f"{name}={value}" for name, value in case.items()) for case in cases]
    metafunc.parametrize([*cases[0]], [[*case.values()] for case in cases], ids=ids)


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> bool:
    reports = session.config.pluginmanager.getplugin("terminalreporter").stats
    queues = [iter([*items]) for _, items in itertools.groupby(session.items, lambda item: item.name.partition("[")[0])]

    def counted() -> int:
        return len(reports.get("passed", ())) + len(reports.get("failed", ()))

    while queues and counted() < session.config.option.sample:
        queue, before = queues.pop(0), counted()
        for item in queue:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
            if counted() > before:
                queues.append(queue)
                break
    return True
