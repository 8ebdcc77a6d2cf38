"""The algebra prints what upstream 0.5.0 prints, but for the differences that docs/layouts.md lists."""

from collections import Counter

import pytest

import flydsl.layout as fl
from support.layouts.compare import ask_upstream, read, refines, show, typed
from support.layouts.generate import OPERANDS, call, draw, known, run_time
from support.layouts.laws import LAWS, holds

COUNT = 40

# The positions of the arguments that upstream takes as plain Python.
PLAIN = {"take": (1, 2), "group": (1, 2), "recast_layout": (1, 2), "append": (2,), "prepend": (2,)}
PLAIN |= {"select": (1,), "get_": (1,)}
OPTIONAL = ("coalesce", "complement")
VARIADIC = ("make_shape", "make_stride", "make_coord", "make_tile")  # which take all but layouts as plain Python


def question(name, operands):
    def encode(position, operand):
        plain = position in PLAIN.get(name, ()) or (operand is None and name in OPTIONAL)
        plain = plain or (name in VARIADIC and not isinstance(operand, fl.Layout))
        return operand if plain else typed(operand)

    return [name, [encode(*pair) for pair in enumerate(operands)]]


def _ties(order):
    return len(set(fl.flatten(order))) < len(fl.flatten(order))


# Differences that the law does not show on every draw: what tells that the operands are of that kind.
LISTED = {
    "get_leaves": lambda value: "i64" in show(value),
    "get_scalar": lambda value: "i64" in show(value),
    "coprofile": lambda layout: fl.rank(layout) == 1 and "E" in show(layout),
    "make_ordered_layout": lambda shape, order: _ties(order),
    "make_layout_like": lambda layout: _ties(layout.stride) or 0 in fl.flatten(layout.stride),
    "complement": lambda layout, bound: not layout.is_static and _ties(layout.stride),
    "left_inverse": lambda layout: not layout.is_static,
}

# The examples of docs/layouts.md: operands, upstream's result, and ours. None is a refusal.
EXAMPLES = [
    ("make_ordered_layout", "(4,4) ; (1,1)", "(4,4):(1,1)", "(4,4):(1,4)"),
    ("make_layout_like", "(2,4):(0,1)", "(2,4):(1,1)", "(2,4):(0,1)"),
    ("make_fragment_layout_like", "(4,8,4):(16,0,0)", "(4,8,4):(1,4,4)", "(4,8,4):(1,4,32)"),
    ("complement", "(2,2):(1,1) ; *", "(0,2):(2,2)", None),
    ("left_inverse", "(3,3):(2,5)", "(2,2,3):(0,1,3)", None),
    ("left_inverse", "4:?", "1:0", "(?,4):(0,1)"),
    ("composition", "(3,4):(4,1) ; (2,2):(1,2)", "(2,2):(4,8)", None),
    ("coprofile", "(3):(1E0)", "0", "(0)"),
    ("get_scalar", "?{i64}", "?", "?{i64}"),
    ("ceil_div", "?{div=4} ; 1", "?", "?{div=4}"),
    ("equal", "2 ; 2", "?", "1"),
    ("slice", "(4,8):(8,1) ; (1,2)", None, "1:0"),
]


def example_operands(text):
    return tuple(fl.parse(part, lambda width, divisor: run_time(4, width, divisor)) for part in text.split(" ; "))


@pytest.fixture(scope="module")
def upstream():
    """Return upstream's answer to a call. All are asked at once, since it takes seconds to start."""
    calls = [(name, example_operands(text)) for name, text, *_ in EXAMPLES]
    for name in OPERANDS:
        calls += [(name, operands) for operands in draw(name, COUNT, False)]
        calls += [(name, each) for operands in draw(name, COUNT, True) for each in (operands, known(operands))]
    questions = {repr(asked): asked for asked in (question(*pair) for pair in calls)}
    answers = dict(zip(questions, ask_upstream(list(questions.values())), strict=True))
    return lambda name, operands: answers[repr(question(name, operands))]


def verdict(upstream, name, operands):
    theirs, results = upstream(name, operands), call(name, operands)
    ours = None if results is None else show(*results)
    if theirs is None:
        return "upstream refuses"
    if ours == theirs:
        return "same"
    if ours is not None and refines(read(ours), read(theirs)):
        return "we know more"
    values = known(operands)
    # Upstream's run-time results have no values here, so its answer for the same values, known, is judged.
    judged = upstream(name, values) if "?" in theirs else theirs
    if name in LAWS and (judged is None or not holds(name, read(judged), values)):
        return "upstream breaks the law"
    if name in LISTED and LISTED[name](*operands):
        return "listed"
    pytest.fail(f"{name}({show(*operands)}) is {theirs} upstream, but {ours} here")


@pytest.mark.parametrize("dynamic", [False, True], ids=["known", "run-time"])
@pytest.mark.parametrize("name", OPERANDS)
def test_operation(upstream, name, dynamic, record_property):
    verdicts = Counter(verdict(upstream, name, operands) for operands in draw(name, COUNT, dynamic))
    record_property("verdicts", dict(verdicts))
    assert verdicts["same"] + verdicts["we know more"] >= COUNT * 0.4, verdicts


@pytest.mark.parametrize(("name", "text", "theirs", "ours"), EXAMPLES)
def test_listed_difference(upstream, name, text, theirs, ours):
    operands = example_operands(text)
    results = call(name, operands)
    assert (upstream(name, operands), results and show(*results)) == (theirs, ours)
