"""Python imports this as it starts, because `flydsl emulate` has put its folder on PYTHONPATH.

It loads nothing: it waits for the program to import torch. So it does no harm to a Python that lacks flydsl.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType

_AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"


class _TorchWatcher:
    def __init__(self) -> None:
        self.searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> importlib.machinery.ModuleSpec | None:
        if name != "torch" or self.searching:
            return None
        self.searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: ModuleType) -> None:
                # The extensions that torch loads as its import ends must find the GPU there, so they wait.
                autoload, os.environ[_AUTOLOAD] = os.environ.get(_AUTOLOAD), "0"
                try:
                    execute(module)
                finally:
                    del os.environ[_AUTOLOAD]
                    os.environ.update({} if autoload is None else {_AUTOLOAD: autoload})
                if importlib.util.find_spec("flydsl") and importlib.import_module("flydsl.utils.env").emulate.enabled:
                    importlib.import_module("flydsl.emulate.torch_cuda").install()
                if autoload in (None, "1") and hasattr(module, "_import_device_backends"):
                    module._import_device_backends()

            spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec


def _run_the_hidden_one() -> None:
    """The installation may have a sitecustomize of its own, further down the path."""
    here = os.path.dirname(__file__)  # noqa: PTH120 (pathlib takes milliseconds to import)
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != here])
    if spec is not None and spec.loader is not None:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    if os.environ.get("FLYDSL_EMULATE"):
        sys.meta_path.insert(0, _TorchWatcher())
    _run_the_hidden_one()
