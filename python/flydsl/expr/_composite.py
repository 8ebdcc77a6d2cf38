"""Structs and unions, as values and at an address. They exist only while tracing: MLIR sees their fields one by one."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import FrozenInstanceError
from functools import cache
from traceback import walk_stack
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar, cast, overload

from flydsl._mlir import ir
from flydsl.expr._annotations import Constexpr, resolve
from flydsl.expr.numeric import Uint8
from flydsl.trace import protocol
from flydsl.trace.protocol import Slot, dsl_align_of, dsl_size_of, peek_from_ptr, poke_into_ptr

if TYPE_CHECKING:
    from typing_extensions import Self, dataclass_transform

    from flydsl.expr._pointer import Pointer

_T = TypeVar("_T")
_RESERVED = ("replace", "peek", "poke")


class Field(NamedTuple):
    """A field of a struct or a union, as it was declared."""

    name: str
    type_spec: Any

    @property
    def is_constexpr(self) -> bool:
        """Whether its value is known at compile time, so that it takes no memory."""
        return Constexpr.is_constexpr_annotation(self.type_spec)


def round_up(number: int, multiple: int) -> int:
    """The least multiple that is not below a number."""
    return -(-number // multiple) * multiple


class Composite:
    """The base of every struct and union."""

    __dsl_field_defs__: ClassVar[tuple[Field, ...]]
    __dsl_type_identity__: ClassVar[Hashable]  # the same for two inline classes that are spelled alike
    _is_union: ClassVar[bool]
    _generic: ClassVar[type[Composite]]  # the class as it was declared
    _constants: ClassVar[dict[str, object]]  # the Constexpr fields of a specialised class
    _specialised: ClassVar[dict[Hashable, type[Composite]]]

    def __new__(cls, *args: object, **kwargs: object) -> Composite:
        names = [field.name for field in cls.__dsl_field_defs__]
        if cls._is_union:
            raise TypeError(f"the union {cls.__name__} has no value form. Allocate it, and use one of its fields.")
        if len(args) > len(names):
            raise TypeError(f"{cls.__name__} expected {len(names)} field values, got {len(args)}.")
        given = dict(zip(names, args, strict=False))
        for problem, wrong in (
            ("got multiple values for the field", given.keys() & kwargs.keys()),
            ("got an unexpected field", kwargs.keys() - set(names)),
            ("is missing required field", set(names) - given.keys() - kwargs.keys()),
        ):
            if wrong:
                raise TypeError(f"{cls.__name__} {problem} {', '.join(sorted(wrong))}. Its fields: {', '.join(names)}.")
        given |= kwargs
        return cls._of({field.name: _coerce(cls, field, given[field.name]) for field in cls.__dsl_field_defs__})

    @classmethod
    def _of(cls, values: dict[str, object]) -> Composite:
        constants = {field.name: values[field.name] for field in cls.__dsl_field_defs__ if field.is_constexpr}
        self = object.__new__(cls._generic._specialise(constants) if constants else cls)
        vars(self).update(values)
        return self

    @classmethod
    def _specialise(cls, constants: dict[str, object]) -> type[Composite]:
        key = Constexpr.value_signature(tuple(constants.values()))
        if key not in cls._specialised:
            name = f"{cls.__name__}[{', '.join(f'{name}={value!r}' for name, value in constants.items())}]"
            facts = {"_constants": constants, "__dsl_type_identity__": (cls.__dsl_type_identity__, key)}
            cls._specialised[key] = type(name, (cls,), {**facts, "__module__": cls.__module__})
        return cls._specialised[key]

    @classmethod
    def _stored_fields(cls) -> list[Field]:
        return [field for field in cls.__dsl_field_defs__ if not field.is_constexpr]

    @classmethod
    def __coerce__(cls, value: object) -> Composite:
        if isinstance(value, cls):
            return value
        if not isinstance(value, Composite) or value._generic.__dsl_type_identity__ != cls.__dsl_type_identity__:
            raise TypeError(f"got {value!r}.")
        return cls._of(vars(value))

    def _run_time_values(self) -> list[object]:
        return [vars(self)[field.name] for field in self._stored_fields()]

    def replace(self, **changes: object) -> Self:
        """A copy with these fields changed."""
        return cast("Self", self._generic(**{**vars(self), **changes}))

    __replace__ = replace  # for `copy.replace`, which a type checker knows a struct to have

    def __setattr__(self, name: str, value: object = None) -> None:
        raise FrozenInstanceError(f"cannot assign to the field {name!r} of a struct. Use .replace({name}=...).")

    __delattr__ = __setattr__

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return all(a is b or a == b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))

    def __hash__(self) -> int:
        return hash((type(self), *self._run_time_values()))

    def __parts__(self) -> tuple[type[Composite], Sequence[object]]:
        return type(self), self._run_time_values()

    def __assemble__(self, parts: Sequence[object]) -> Composite:
        names = [field.name for field in self._stored_fields()]
        return self._of({**vars(self), **dict(zip(names, parts, strict=True))})

    def __extract_to_ir_values__(self) -> list[ir.Value]:
        return protocol.extract_to_ir_values(self._run_time_values())

    @classmethod
    def __construct_from_ir_values__(cls, values: list[ir.Value], example: object = None) -> Composite:
        if isinstance(example, Composite):
            return example.__assemble__(protocol.construct_from_ir_values(list, example._run_time_values(), values))
        if len(values) != cls._count_values():
            raise ValueError(f"{cls.__name__} expected {cls._count_values()} ir.Values, got {len(values)}.")
        built, rest = dict(cls._constants), list(values)
        for name, kind in cls._stored_fields():
            count = _count_values(kind)
            built[name], rest = unaligned(kind).__construct_from_ir_values__(rest[:count]), rest[count:]
        return cls._of({field.name: built.get(field.name) for field in cls.__dsl_field_defs__})

    @classmethod
    def _count_values(cls) -> int:
        return sum(_count_values(kind) for _, kind in cls._stored_fields())

    def __get_ir_types__(self) -> list[ir.Type]:
        return protocol.get_ir_types(self._run_time_values())

    def __cache_signature__(self) -> object:
        return (self.__dsl_type_identity__, *map(protocol.cache_signature, self._run_time_values()))

    def __c_abi_spec__(self) -> list[Slot]:
        def through(name: str, fill: Callable[[object, object], None]) -> Callable[[object, object], None]:
            return lambda whole, storage: fill(getattr(whole, name), storage)

        names = [field.name for field in self._stored_fields()]
        return [(kind, through(name, fill)) for name in names for kind, fill in protocol.c_abi_spec(vars(self)[name])]

    @classmethod
    def _offsets(cls) -> dict[str, int]:
        """Where each field starts, by the rules of C."""
        offsets, end = {}, 0
        for name, kind in cls._stored_fields():
            offsets[name] = 0 if cls._is_union else round_up(end, dsl_align_of(kind))
            end = offsets[name] + dsl_size_of(kind)
        return offsets

    @classmethod
    def __dsl_size_of__(cls) -> int:
        offsets = cls._offsets()
        end = max((offsets[name] + dsl_size_of(kind) for name, kind in cls._stored_fields()), default=0)
        return round_up(end, cls.__dsl_align_of__())

    @classmethod
    def __dsl_align_of__(cls) -> int:
        return max((dsl_align_of(kind) for _, kind in cls._stored_fields()), default=1)

    @classmethod
    def __peek_from_ptr__(cls, ptr: Pointer) -> Composite:
        return storage_at(cls, ptr).peek()

    @classmethod
    def __poke_into_ptr__(cls, ptr: Pointer, value: Composite) -> None:
        storage_at(cls, ptr).poke(value)


class Storage(Generic[_T]):
    """`Storage[T]`: the address of a `T`, as an allocator gives it. Its attributes are the addresses of the fields."""

    _target_type: ClassVar[type]

    def __class_getitem__(cls, target_type: type) -> type[Storage[Any]]:
        return _storage_class(target_type)

    def __init__(self, ptr: Pointer | None, prebuilt: Mapping[str, Storage[Any]] | None = None) -> None:
        """`prebuilt` gives the fields of a struct that lies in several allocations."""
        self._ptr, self._prebuilt = ptr, prebuilt or {}

    def __getattr__(self, name: str) -> Storage[Any]:  # no annotation can map a struct's fields to their addresses
        kind = unaligned(self._target_type)
        fields = {field.name: field for field in getattr(kind, "__dsl_field_defs__", ())}
        if name not in fields:
            raise AttributeError(f"{kind.__name__} has no field `{name}`. Its fields: {', '.join(fields) or 'none'}.")
        if fields[name].is_constexpr:
            raise AttributeError(f"the field `{name}` of {kind.__name__} is compile-time only, and has no address.")
        if name in self._prebuilt:
            return self._prebuilt[name]
        assert self._ptr is not None  # only a struct whose fields are all prebuilt has no address
        return storage_at(fields[name].type_spec, self._ptr.recast(Uint8) + kind._offsets()[name])

    def _value(self) -> object:
        """What stands for this inside a struct or an array that was read. A union stays an address."""
        kind = unaligned(self._target_type)
        return self if is_composite_type(kind) and not is_struct_type(kind) else self.peek()

    def _struct(self) -> Any:
        """The target if it is a struct, or None if it is a leaf."""
        kind = unaligned(self._target_type)
        if is_composite_type(kind) and not is_struct_type(kind):
            raise NotImplementedError(f"the union {kind.__name__} has no value form. Use one of its fields.")
        return kind if is_composite_type(kind) else None

    def peek(self) -> _T:
        """The value at this address. Numbers are read now, while an `Array` stays in memory and is read by element."""
        if (kind := self._struct()) is None:
            return peek_from_ptr(self._target_type, self._ptr)
        values = {}
        for field in kind.__dsl_field_defs__:
            if field.is_constexpr and field.name not in kind._constants:
                raise TypeError(f"memory does not hold the Constexpr {kind.__name__}.{field.name}. Use type(a_value).")
            values[field.name] = (
                kind._constants[field.name] if field.is_constexpr else getattr(self, field.name)._value()
            )
        return kind._of(values)

    def poke(self, value: Any) -> None:
        """Write a value to this address. A struct is written field by field."""
        if (kind := self._struct()) is None:
            poke_into_ptr(self._target_type, self._ptr, value)
            return
        if (
            not is_struct_type(type(value))
            or value._generic.__dsl_type_identity__ != kind._generic.__dsl_type_identity__
        ):
            raise TypeError(f"cannot poke {value!r} into a {kind.__name__}. Pass one, or poke one of its fields.")
        for name, _ in kind._stored_fields():
            getattr(self, name).poke(getattr(value, name))

    def __parts__(self) -> tuple[type, Sequence[object]]:
        return type(self), (self._ptr, self._prebuilt)

    def __assemble__(self, parts: Sequence[Any]) -> Storage[_T]:
        return type(self)(*parts)


@cache
def _storage_class(kind: type) -> type[Storage[Any]]:
    return type(f"Storage[{getattr(kind, '__name__', kind)}]", (Storage,), {"_target_type": kind})


def storage_at(kind: type, ptr: Pointer | None, prebuilt: Mapping[str, Storage[Any]] | None = None) -> Storage[Any]:
    """The `Storage` of a type at an address, or in the separate places of its fields."""
    return _storage_class(kind)(ptr, prebuilt)


def unaligned(kind: object) -> Any:
    """The type inside an `Align`."""
    return getattr(kind, "_aligned", kind)


def _count_values(kind: type) -> int:
    inner = unaligned(kind)
    return inner._count_values() if hasattr(inner, "_count_values") else 1


def _coerce(owner: type, field: Field, value: object) -> object:
    kind = unaligned(field.type_spec)
    if hasattr(kind, "__coerce__"):
        try:
            return kind.__coerce__(value)
        except (TypeError, ValueError) as error:
            reason = error if field.is_constexpr else f"expects {kind.__name__}: {error}"
            raise TypeError(f"{owner.__name__}.{field.name} {reason}") from None
    if isinstance(kind, type) and not isinstance(value, kind):
        raise TypeError(f"{owner.__name__}.{field.name} expects {kind.__name__}, but got {type(value).__name__}.")
    return value


def _check_name(owner: str, name: str, seen: Sequence[str]) -> None:
    for is_wrong, rule in (
        (name in seen, "is a duplicate"),
        (name in _RESERVED, "has a reserved name"),
        (name.startswith("_"), "must not start with underscore"),
    ):
        if is_wrong:
            raise ValueError(f"the field `{name}` of {owner} {rule}. Rename it.")


class _Declarator:
    """`@struct` on a class, or `Struct["name": type, ...]`; and the same for unions."""

    def __init__(self, is_union: bool) -> None:
        self._is_union = is_union

    def _make(self, name: str, fields: Sequence[Field], members: dict[str, object]) -> type[Composite]:
        facts = {"__dsl_field_defs__": tuple(fields), "_is_union": self._is_union, "_constants": {}, "_specialised": {}}
        made: type[Composite] = type(name, (Composite,), {**members, **facts, "__annotations__": dict(fields)})
        made._generic, made.__dsl_type_identity__ = made, cast("Hashable", made)
        return made

    def __call__(self, cls: type | None = None, /, **unused: object) -> Any:
        if cls is None:
            return self
        frame = sys._getframe(1)
        while frame.f_back is not None and frame.f_globals.get("__name__") != cls.__module__:
            frame = frame.f_back
        scope: dict[str, object] = {}
        # The text of an annotation captures nothing, so its names may belong to any of the module's running functions.
        for each, _ in reversed(list(walk_stack(frame))):
            scope |= each.f_locals if each.f_globals is frame.f_globals else {}
        annotations = inspect.get_annotations(cls)
        for name in annotations:
            _check_name(cls.__name__, name, ())
        fields = [Field(name, resolve(kind, frame.f_globals, scope, strict=True)) for name, kind in annotations.items()]
        skipped = {*annotations, "__dict__", "__weakref__", "__annotate_func__", "__annotations_cache__"}
        return self._make(cls.__name__, fields, {key: value for key, value in vars(cls).items() if key not in skipped})

    def __getitem__(self, params: object) -> type[Any]:  # only the subscript tells its fields
        title = "Union" if self._is_union else "Struct"
        fields: list[Field] = []
        for index, each in enumerate(params if isinstance(params, tuple) else (params,)):
            if isinstance(each, slice):
                if not isinstance(each.start, str) or each.stop is None:
                    raise TypeError(f'a named field of fx.{title} is written "name": type, not {each!r}.')
                _check_name(title, each.start, [field.name for field in fields])
            fields.append(Field(each.start, each.stop) if isinstance(each, slice) else Field(f"_{index}", each))
        if not fields:
            raise ValueError(f"fx.{title}[...] needs at least one field.")
        for name, kind in fields:
            if not isinstance(kind, type):
                raise TypeError(f"the field `{name}` of fx.{title}[...] needs a type, not {kind!r}.")
        listed = ", ".join(f"{name}: {kind.__name__}" for name, kind in fields)
        made = self._make(f"{title}[{listed}]", fields, {})
        identities = ((name, getattr(kind, "__dsl_type_identity__", kind)) for name, kind in fields)
        made.__dsl_type_identity__ = (title, *identities)
        return made


Struct = _Declarator(is_union=False)
"""`Struct["x": fx.Int32, "y": fx.Float32]` is a struct without a class statement. Unnamed fields are `_0`, `_1`..."""
Union = _Declarator(is_union=True)
"""`Union["a": A, "b": B]` is a union without a class statement."""

if TYPE_CHECKING:

    @overload
    def struct(cls: type[_T], /) -> type[_T]: ...
    @overload
    def struct(**unused: object) -> Callable[[type[_T]], type[_T]]: ...
    @dataclass_transform(frozen_default=True)
    def struct(cls: type | None = None, /, **unused: object) -> object:
        """Make a class with annotated fields a struct."""

    @overload
    def union(cls: type[_T], /) -> type[_T]: ...
    @overload
    def union(**unused: object) -> Callable[[type[_T]], type[_T]]: ...
    def union(cls: type | None = None, /, **unused: object) -> object:
        """Make a class with annotated fields a union."""

else:
    struct = Struct
    """`@fx.struct` makes a class with annotated fields a frozen value that can be an argument, or lie in memory.

    In memory its fields are laid out by the rules of C. `value.replace(x=...)` gives a changed copy.
    """
    union = Union
    """`@fx.union` makes a class with annotated fields a type whose fields all start at one address.

    It has no value: allocate it, and use the `Storage` of one field at a time.
    """


def is_composite_type(obj: object) -> bool:
    """Whether this is the class of a struct or of a union."""
    return isinstance(obj, type) and issubclass(obj, Composite)


def is_struct_type(obj: Any) -> bool:
    """Whether this is the class of a struct, and not that of a union."""
    return is_composite_type(obj) and not obj._is_union


def is_specializable_struct_type(tp: Any) -> bool:
    """Whether a struct has a `Constexpr` field, at any depth."""
    return is_struct_type(tp) and any(
        field.is_constexpr or is_specializable_struct_type(field.type_spec) for field in tp.__dsl_field_defs__
    )
