"""A process in which the compiler cannot be imported, as with only flydsl-core installed."""

from support import stand_in

_PRELUDE = """
    class Absent:
        def find_spec(self, name, path=None, target=None):
            if name in ("iree", "flydsl._mlir", "flydsl.expr", "flydsl.compiler", "flydsl.toolchain"):
                raise ImportError(f"{name} is not installed")

    sys.meta_path.insert(0, Absent())
"""


def evaluate(code, **variables):
    """Run code there, and return its `answer`."""
    return stand_in.evaluate(_PRELUDE, code, **variables)
