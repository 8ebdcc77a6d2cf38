"""The code that the guards do not follow, and the part of it that is known to depend on its arguments alone.

Whatever is not listed here may read a file, a clock or a setting, so a launcher that can reach it traces on each call.
"""

from __future__ import annotations

import builtins
import functools
import sys
import types
from pathlib import Path


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


CONSTRUCTORS = _names("__init__ __new__ __post_init__")
LOG_WRITERS = _names("debug info warning warn error exception critical fatal log")
# These evaluate annotations that are text, and so read globals that no bytecode names.
ANNOTATION_READERS = _names("jit kernel struct union")
# What Python and the language ask of any object, though the program's own code may never name it.
DUCK_TYPED = _names(
    "keys items read value type dtype element_type ir_type ir_value signed width alignment shape stride layout unpack "
    "is_static operation result results cuda_stream thr_idx numerator denominator as_integer_ratio _make _fields"
)

_LANGUAGE = _names("_mlir compat compiler errors expr extension layout targets trace utils")
_LIBRARIES = _names("flydsl iree ml_dtypes nanobind numpy torch typing_extensions")
_PURE_PACKAGES = _names("iree ml_dtypes")
_PURE_MODULES = _names(
    "abc bisect cmath collections collections.abc collections_abc contextlib copy dataclasses enum fractions functools "
    "hashlib heapq itertools json json.decoder json.encoder math numbers operator re reprlib string struct textwrap "
    "types"
)
_TYPING = _names(
    "Annotated Any Generic NamedTuple NewType ParamSpec Protocol TypeVar TypedDict assert_never cast final get_args "
    "get_origin overload override runtime_checkable _ProtocolMeta _TypedDictMeta _no_init_or_replace_init _proto_hook"
)
_PURE_NAMES = {
    "builtins": _names(
        "abs all any ascii bin callable chr delattr dir divmod format getattr hasattr hash hex id isinstance "
        "issubclass iter len locals max min next oct ord pow print repr round setattr sorted sum vars"
    ),
    "ctypes": _names(
        "sizeof c_bool c_byte c_ubyte c_short c_ushort c_int c_uint c_long c_ulong c_longlong c_ulonglong c_float "
        "c_double c_void_p"
    ),
    "flydsl.runtime.devices": _names("default_arch default_target"),
    "inspect": _names("Parameter Signature isclass isfunction ismethod isroutine signature"),
    "logging": LOG_WRITERS,
    "numpy": _names(
        "all allclose amax amin any append arange argmax argmin argsort around array array_equal asarray "
        "ascontiguousarray broadcast_shapes broadcast_to clip concatenate count_nonzero cumprod cumsum diag diff dot "
        "dtype expand_dims eye finfo flatnonzero flip frombuffer fromiter full full_like hstack identity iinfo indices "
        "isclose isin isscalar issubdtype linspace max mean meshgrid min moveaxis ndarray ndim ndindex nonzero ones "
        "ones_like outer packbits pad prod promote_types ravel ravel_multi_index repeat reshape result_type roll round "
        "searchsorted shape size sort split squeeze stack sum swapaxes take tile transpose tril triu unique unpackbits "
        "unravel_index vstack where zeros zeros_like"
    ),
    "statistics": _names("fmean geometric_mean mean median median_high median_low mode"),
    "sys": _names("float_info intern version_info"),
    "torch": _names("Size Tensor dtype finfo iinfo is_tensor"),
    "typing": _TYPING,
    "typing_extensions": _TYPING,
    "warnings": _names("warn warn_explicit"),
}
# The attributes that these read of their arguments. `__dict__` stands for any attribute at all.
_READS = {
    **dict.fromkeys(
        _names("builtins.dir builtins.getattr builtins.hasattr builtins.vars operator.attrgetter")
        | _names("operator.methodcaller string.Formatter"),
        _names("__dict__"),
    ),
    **dict.fromkeys(_names("builtins.type copy.copy copy.deepcopy copy.replace dataclasses.replace"), CONSTRUCTORS),
    **dict.fromkeys(_names("builtins.isinstance builtins.issubclass"), _names("__subclasscheck__")),
    **dict.fromkeys(_names("builtins.print json.dump"), _names("write flush")),
    **dict.fromkeys(_names("bisect.insort_left bisect.insort_right"), _names("insert")),
    "contextlib.closing": _names("close"),
    "dataclasses.fields": _names("__dataclass_fields__"),
    "inspect.signature": CONSTRUCTORS | _names("__annotations__ __defaults__ __kwdefaults__ __signature__ __wrapped__"),
}
_HEAP_TYPE = 1 << 9
_STANDARD_FOLDER = Path(getattr(types, "__file__", sys.prefix)).parent
_BUILT_IN_CLASSES = frozenset(
    each for module in (builtins, types) for each in vars(module).values() if type(each) is type
)


def is_language(module: str) -> bool:
    """Whether a module is part of the language or its compiler."""
    package, _, rest = module.partition(".")
    return package == "flydsl" and rest.partition(".")[0] in _LANGUAGE


@functools.lru_cache(maxsize=1024)
def _is_in_standard_folder(file: str) -> bool:
    return Path(file).suffix != ".py" or _STANDARD_FOLDER in Path(file).parents[:2]


def _is_standard(package: str) -> bool:
    """A program may have a `statistics.py` of its own."""
    if package not in sys.stdlib_module_names:
        return False
    return _is_in_standard_folder(getattr(sys.modules.get(package), "__file__", None) or "")


def is_foreign(module: str) -> bool:
    """Whether its code is not followed. The kernels that ship with the language are code like any user's."""
    package = module.partition(".")[0]
    return (package in _LIBRARIES and not f"{module}.".startswith("flydsl.kernels.")) or _is_standard(package)


def is_foreign_class(kind: type) -> bool:
    """Whether the code of a class is not followed."""
    module = str(kind.__module__)
    if (module == "builtins" or module in _PURE_MODULES) and kind.__flags__ & _HEAP_TYPE:  # it may be made for the user
        return getattr(sys.modules.get(module), kind.__name__, None) is kind and is_foreign(module)
    return is_foreign(module)


def _home(module: str) -> str:
    """The name that a foreign module is listed under: `_operator` is `operator`, and `numpy._core` is `numpy`."""
    package = module.partition(".")[0]
    return package if package in ("numpy", "torch") else module.lstrip("_")


def is_pure_module(module: str) -> bool:
    """Whether all that a foreign module defines computes from its arguments alone."""
    return is_language(module) or module.partition(".")[0] in _PURE_PACKAGES or _home(module) in _PURE_MODULES


def is_pure(value: object, module: str, name: str) -> bool:
    """Whether a foreign function or class computes from its arguments alone. It may print, warn or log."""
    if module == "builtins" and isinstance(value, type):
        return value in _BUILT_IN_CLASSES
    if is_pure_module(module) or name in _PURE_NAMES.get(_home(module), ()):
        return True
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, type) and issubclass(value, (numpy.number, numpy.bool_))


def attributes_read_by(module: str, name: str) -> frozenset[str]:
    """The attributes that a foreign function may read of its arguments."""
    if _home(module) == "numpy" or name in ANNOTATION_READERS:  # `numpy.sum(x)` tries `x.sum()`
        return frozenset({name})
    return _READS.get(f"{_home(module)}.{name}", frozenset())
