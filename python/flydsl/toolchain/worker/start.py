"""A worker's entry point, run by path: `python -S start.py PROVIDER_ROOT SCRATCH IDLE_SECONDS`.

It sees the standard library, the parent's copy of flydsl and the parent's copy of the provider, and nothing else.
"""

import gc
import os
import sys
from types import ModuleType, SimpleNamespace


def _stand_in(name: str, **contents: object) -> None:
    sys.modules[name] = module = ModuleType(name)
    vars(module).update(contents)


def _ignore(*arguments: object, **keywords: object) -> None:
    pass


def _warn(message: str, **keywords: object) -> None:
    print(message, sys.exc_info()[1], file=sys.stderr)


def main() -> None:
    """Start a worker, with as few imports as compiling needs."""
    gc.disable()  # until the imports are done
    provider_root, scratch, idle_seconds = sys.argv[1:]
    here = sys.path.pop(0)
    sys.path.append(provider_root)
    # A new process waits for these imports, and compiling needs none of them.
    _stand_in("flydsl", __path__=[os.path.normpath(f"{here}/../..")])
    _stand_in("flydsl.toolchain", __path__=[os.path.normpath(f"{here}/..")])
    _stand_in("iree.compiler.tools")
    _stand_in("logging", debug=_ignore, getLogger=lambda name: SimpleNamespace(debug=_ignore, warning=_warn))
    _stand_in("platform", system=lambda: "Windows" if sys.platform == "win32" else "Linux")
    sys.modules["numpy"] = None  # type: ignore[assignment]

    from flydsl.toolchain.worker.server import serve

    serve(scratch, float(idle_seconds))


if __name__ == "__main__":
    main()
