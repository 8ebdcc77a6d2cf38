"""Winners as JSON: those that this machine found, and those that were tuned elsewhere and shipped."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from flydsl.autotune.config import Config
from flydsl.runtime import Device, timing
from flydsl.utils.files import write_whole

KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "a string", type(None): "null"}
_VERSION = 1
_COUNTS = ("num_warps", "waves_per_eu", "maxnreg")
_CHECKSUM = "checksum"  # no winner has this key, and files of earlier releases lack it


class Shipped(NamedTuple):
    """Where the configuration for one name, key and kind of device is kept."""

    path: Path
    identity: dict[str, object]

    @classmethod
    def of(cls, folder: str, name: str, key: dict[str, object], device: Device) -> Shipped:
        """The place in `folder` for an artifact's name, a key and a device."""
        identity = json.loads(json.dumps({"name": name, "key": key, "device": describe(device)}, default=repr))
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
        return cls(Path(folder) / f"{name}-{digest}.json", identity)

    def load(self) -> Config | None:
        """None if there is no such file. People edit these, so a `ValueError` tells what is wrong with one."""
        try:
            stored = json.loads(self.path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, RecursionError) as error:
            raise ValueError(f"it cannot be read as JSON: {error}") from None
        if not isinstance(stored, dict):
            raise ValueError("it is not a JSON object")
        for name, expected in (("version", _VERSION), ("identity", self.identity)):
            if stored.get(name) != expected:
                raise ValueError(f'"{name}" is {json.dumps(stored.get(name))}, not {json.dumps(expected)}')
        return parse_config(stored.get("config"))

    def save(self, config: Config) -> None:
        """Write a configuration here. It must be plain data."""
        if config.pre_hook is not None:
            raise ValueError(f"{config} has a pre_hook, which is code and cannot be shipped. Give it to autotune().")
        if not is_plain(config):
            raise ValueError(f"the values of {config} do not preserve their types in JSON. Use numbers and strings.")
        write(self.path, {"version": _VERSION, "identity": self.identity, "config": config.to_dict()})


def describe(device: Device) -> dict[str, object]:
    """The emulator has a name of its own, so that no GPU is ever served what it found."""
    if device.emulated and (card := timing.current_card()):
        return {"name": f"estimate for {card.name}", "arch": device.arch, "compute_units": card.compute_units}
    units = 0 if device.emulated else device.info.multiprocessors
    return {"name": device.name, "arch": device.arch, "compute_units": units}


def is_plain(config: Config) -> bool:
    """Whether it comes back from JSON as it is."""
    values = config.to_dict()
    return config.pre_hook is None and repr(json.loads(json.dumps(values, default=id))) == repr(values)


def as_kind(name: str, value: object, kinds: Collection[type]) -> object:
    """`value` as one of these `KINDS`. JSON has one kind of number, so a tool may write 64 as 64.0, or 1.0 as 1."""
    if type(value) in kinds:
        return value
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        for kind, fits in ((int, value % 1 == 0), (float, True), (bool, value in (0, 1))):
            if fits and kind in kinds:
                return kind(value)
    wanted = " or ".join(words for kind, words in KINDS.items() if kind in kinds)
    raise ValueError(f'"{name}" is {json.dumps(value)}, not {wanted}')


def parse_config(values: object) -> Config:
    """The `Config` in a JSON value, or a `ValueError` that says why there is none."""
    if not isinstance(values, dict):
        raise ValueError(f'"config" is {json.dumps(values)}, not an object')
    if reserved := values.keys() & {"pre_hook", "self"}:
        raise ValueError(f'a file cannot set "{min(reserved)}"')
    counts = {name: as_kind(name, values[name], [int]) for name in _COUNTS if values.get(name) is not None}
    return Config.from_dict(values | counts)


def as_config(values: object) -> Config | None:
    """The `Config` in a JSON value, or None."""
    try:
        return parse_config(values)
    except ValueError:
        return None


def _checksum(winners: dict[str, object]) -> str:
    return hashlib.sha256(json.dumps(winners, sort_keys=True).encode()).hexdigest()


def read_winners(path: Path) -> dict[str, object]:
    """One flipped bit can turn a winner into another valid one, so a file whose checksum differs has none."""
    winners = read(path)
    return winners if winners.pop(_CHECKSUM, None) in (None, _checksum(winners)) else {}


def add_winner(path: Path, key: str, winner: object) -> None:
    """Add to a file of winners, and renew its checksum."""
    winners = read_winners(path) | {key: winner}
    write(path, winners | {_CHECKSUM: _checksum(winners)})


def read(path: Path) -> dict[str, object]:
    """A file that is missing or damaged is empty."""
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError, RecursionError):
        return {}
    return stored if isinstance(stored, dict) else {}


def write(path: Path, content: dict[str, object]) -> None:
    """Write JSON, and make its folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, f"{json.dumps(content, indent=2, sort_keys=True)}\n".encode())
