"""Lets aiter's FlyDSL kernels be imported where aiter leaves out its C++ part, as it does on Windows.

Those kernels ask that part only for the GPU's name and size and for a few enumerations, which are supplied here.
"""

from __future__ import annotations

import ast
import enum
import functools
import importlib
import importlib.util
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import NoReturn

from flydsl.compat.device import get_rocm_arch
from flydsl.runtime import devices
from flydsl.utils import env

_KERNELS = "aiter.ops.flydsl"
_HEADERS = ("aiter_enum.h", "mx_quant_utils.h")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ENUMERATION = re.compile(r"enum\s+class\s+(\w+)[^{;]*\{([^}]*)\}")
# The tables of tuned settings that its FlyDSL kernels read, by the variable that names another.
_TABLES = {
    "AITER_CONFIG_GDN_K5_OPT": "chunk_gdn_h_opt_tuned.csv",
    "AITER_CONFIG_GROUPED_FMOE": "tuned_grouped_fmoe.csv",
}


def _enumerations(root: Path) -> dict[str, type[enum.IntEnum]]:
    """Those of aiter's headers, which a checkout has in `csrc` and a wheel in `aiter_meta`."""
    headers = [root / folder / "csrc" / "include" / name for folder in ("", "aiter_meta") for name in _HEADERS]
    text = "".join(header.read_text(encoding="utf-8") for header in headers if header.is_file())
    found: dict[str, type[enum.IntEnum]] = {}
    for name, body in _ENUMERATION.findall(_COMMENT.sub("", text)):
        members, number = {}, -1
        for member, _, value in (each.partition("=") for each in body.split(",") if each.strip()):
            members[member.strip()] = number = int(value, 0) if value else number + 1
        found[name] = enum.IntEnum(name, members)  # type: ignore[assignment]
    if not found:
        raise ImportError(f"aiter's header {_HEADERS[0]} is missing from {root}. Install aiter again, whole.")
    return found


def _refuse(name: str, *args: object, **kwargs: object) -> NoReturn:
    raise NotImplementedError(f"`{name}` is in aiter's C++ part, which is not built here. Use a FlyDSL or Triton one.")


def _core(package: Path) -> dict[str, object]:
    """What stands for `aiter.jit.core`, which would build the C++ part."""
    enumerations = _enumerations(package.parent)

    def compile_ops(module: str, fc_name: str | None = None, *args: object, **kwargs: object) -> Callable[..., object]:
        return lambda declared: enumerations.get(fc_name or "") or functools.partial(_refuse, declared.__name__)

    tables = {
        f"{name}_FILE": env.OptPath(str(package / "configs" / file), name).read() for name, file in _TABLES.items()
    }
    return {
        "AITER_CONFIGS": SimpleNamespace(**tables),
        "AITER_ROOT_DIR": str(package.parent),
        "compile_ops": compile_ops,
        "get_module": lambda name: SimpleNamespace(**enumerations) if name == "module_aiter_core" else _refuse(name),
    }


def _compute_units() -> int:
    return env.OptInt(0, "CU_NUM", min_value=0).read() or devices.resolve(None).info.multiprocessors


def _exporter(package: Path) -> Callable[[str], object]:
    """Gives each name of a package's `__init__` when it is asked for, since only some of its modules need Triton."""
    nodes = ast.walk(ast.parse((package / "__init__.py").read_text(encoding="utf-8")))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.level == 1 and node.module]
    homes = {alias.asname or alias.name: (node.module, alias.name) for node in imports for alias in node.names}

    def export(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {_KERNELS!r} has no attribute {name!r}")
        module, original = homes[name]
        return getattr(importlib.import_module(f"{_KERNELS}.{module}"), original)

    return export


def _stand_in(name: str, **contents: object) -> None:
    """Register one of aiter's modules with these contents, without running its file."""
    spec = importlib.util.find_spec(name)
    if spec is None:
        raise ImportError(f"this aiter has no module {name}. Use a release that has FlyDSL kernels.", name=name)
    module: ModuleType = sys.modules.setdefault(name, importlib.util.module_from_spec(spec))
    vars(module).update(contents)
    parent, _, child = name.rpartition(".")
    setattr(sys.modules[parent], child, module)


def enable() -> None:
    """Make `aiter.ops.flydsl` importable. Where aiter loads its C++ part, or on a second call, this does nothing."""
    aiter = importlib.import_module("aiter")
    if not getattr(aiter, "AITER_TRITON_ONLY", False) or hasattr(aiter, "dtypes"):
        return
    package = Path(aiter.__path__[0])
    chip = {"get_gfx": get_rocm_arch, "get_gfx_runtime": get_rocm_arch}
    _stand_in("aiter.jit.utils.chip_info", **chip, get_cu_num=_compute_units)
    _stand_in("aiter.jit.core", **chip, **_core(package))
    _stand_in(_KERNELS, __getattr__=_exporter(package / "ops" / "flydsl"))
    kinds, dtypes = map(importlib.import_module, ("aiter.ops.enum", "aiter.utility.dtypes"))
    vars(aiter).update(ActivationType=kinds.ActivationType, QuantType=kinds.QuantType, dtypes=dtypes)
