"""A worker's entry point, run by path: `python -S start.py PROVIDER_ROOT SCRATCH [LLVM_OPTION ...]`.

It sees the standard library, the parent's copy of flydsl and the parent's copy of the provider, and nothing else.
"""

import os
import sys
from types import ModuleType


def _empty_package(name: str, *folders: str) -> None:
    sys.modules[name] = package = ModuleType(name)
    package.__path__ = list(folders)


def main() -> None:
    provider_root, scratch, *options = sys.argv[1:]
    here = sys.path.pop(0)
    sys.path.append(provider_root)
    # A new process waits for these imports, and compiling needs none of them.
    _empty_package("flydsl", os.path.normpath(f"{here}/../.."))
    _empty_package("flydsl.toolchain", os.path.normpath(f"{here}/.."))
    _empty_package("iree.compiler.tools")
    sys.modules["numpy"] = None  # type: ignore[assignment]

    from flydsl.toolchain.worker.server import serve

    serve(scratch, options)


if __name__ == "__main__":
    main()
