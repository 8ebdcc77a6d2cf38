"""What `flydsl doctor` finds out. Each check returns plain data for its section, and notes the problems it meets."""

from __future__ import annotations

import ctypes
import difflib
import importlib
import importlib.metadata
import os
import platform
import re
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from flydsl import __version__
from flydsl.cli import comgr
from flydsl.runtime import Device, DeviceError, devices, discovery, hip, native, selection
from flydsl.targets import TARGETS, UnknownTargetError
from flydsl.utils import env

Severity = Literal["error", "warning", "note"]

if TYPE_CHECKING:
    from flydsl.compiler.cache import Summary

_WINDOWS = sys.platform == "win32"
_MASKS = ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
_VARIABLES = re.compile(r"(FLYDSL|HIP|HSA|ROCM|ROCR)_\w+|ARCH|COMPILE_ONLY|CUDA_VISIBLE_DEVICES|GPU_ENABLE_PAL")
_GET_HIP = "AMD's current display driver, or its HIP SDK" if _WINDOWS else "ROCm, or a ROCm build of PyTorch"
_REINSTALL = "Install flydsl again. If that does not help, report it with the output of `flydsl doctor`."
_NO_USABLE_GPU = "Here kernels run only on the emulator, with host arrays." + (
    "" if _WINDOWS else f" If a target has this chip's instructions, name it in {_OVERRIDE}: 9.0.0 for a gfx902."
)
KERNEL_DRIVER = Path("/dev/kfd")
LONGEST_FOLDER = 130  # of ours, below which all paths stay within the 259 characters that Windows allows by default


@dataclass(frozen=True)
class Problem:
    """Something that a check has found, with its cure."""

    severity: Severity  # only an error means that the installation is broken
    text: str
    cure: str


@dataclass
class Examination:
    """The checks, in the order in which they must run."""

    problems: list[Problem] = field(default_factory=list)
    has_runtime: bool = False
    has_toolchain: bool = False
    gpus: list[Device] = field(default_factory=list)
    usable: list[Device] = field(default_factory=list)

    def report(self, severity: Severity, text: object, cure: str) -> None:
        """Note a problem."""
        self.problems.append(Problem(severity, str(text).removesuffix(cure).strip(), cure))

    def system(self) -> dict[str, object]:
        """Check the settings and the runtime library. Return the versions and the variables."""
        variables = {name: os.environ[name] for name in sorted(os.environ) if _VARIABLES.fullmatch(name)}
        self._check_variables(variables)
        self._check_folders()
        try:
            native.library()
            self.has_runtime = True
        except DeviceError as error:
            self.report("error", error, native.REBUILD)
        return {
            "flydsl": __version__,
            "folder": str(native.FOLDER.parent),
            "python": f"{platform.python_version()} ({sys.executable})",
            "platform": platform.platform(),
            "torch": _installed_version("torch"),
            "variables": variables,
        }

    def _check_variables(self, variables: dict[str, str]) -> None:
        options = {option.env_var: option for option in env.all_options()}
        for name, typed in variables.items():
            if name in options:
                try:
                    options[name].read()
                except ValueError as error:
                    self.report("error", error, f"Set it to {options[name].wanted}.")
                    del os.environ[name]  # so that the other checks can run
            elif meant := difflib.get_close_matches(name, options, 1, cutoff=0.9):
                self.report("note", f"{name} is set, but flydsl does not read it.", f"Did you mean {meant[0]}?")
            if name in (*_MASKS, _OVERRIDE) and typed != env.unquoted(typed):
                text = f"{name} is {typed!r}, and HIP gets it with the quotes or spaces."
                self.report("warning", text, f"Set it to just {env.unquoted(typed) or 'nothing'}.")

    def _check_folders(self) -> None:
        """Those that are only read. Without them a program still runs, but compiles or tunes for itself."""
        named = {
            "FLYDSL_KERNEL_PACKS": env.runtime.kernel_packs,
            "FLYDSL_AUTOTUNE_CONFIG_DIR": [env.autotune.config_dir],
        }
        for name, folders in named.items():
            for folder in folders:
                if folder and not os.path.isdir(folder):  # noqa: PTH112 (never raises)
                    self.report("warning", f"{name} names {folder}, which is not a folder.", "Correct it, or unset it.")

    def toolchain(self) -> dict[str, object] | None:
        """Check the provider of MLIR and LLVM. Return its version and folder, if it is there."""
        try:
            provider = importlib.import_module("flydsl._mlir._provider")
            folder = provider.package_folder()
        except ImportError as error:
            cure = str(error) if error.name is None else "To compile kernels, install the whole flydsl package."
            self.report("note", "There is no toolchain, so only kernels that are already compiled can run.", cure)
            return None
        self.has_toolchain = not _WINDOWS or self._check_visual_cpp()
        return {"provider": provider.DISTRIBUTION, "version": provider.RELEASE, "folder": str(folder)}

    def _check_visual_cpp(self) -> bool:
        visual_cpp = importlib.import_module("flydsl._mlir._visual_cpp")
        try:
            file = visual_cpp.load()[visual_cpp.CPP_LIBRARY]
        except ImportError as error:
            self.report("error", error, visual_cpp.INSTALL)
            return False
        if (version := visual_cpp.version(file)) and version < visual_cpp.BUILT_WITH:
            text = "{} is version {}.{}, and may crash the compiler, which was built for {}.{}."
            self.report("warning", text.format(file, *version, *visual_cpp.BUILT_WITH), visual_cpp.INSTALL)
        return True

    def hip(self) -> list[dict[str, object]]:
        """Look for HIP. Return each library that was found, and why it was taken or not."""
        if not self.has_runtime:
            return []
        found = selection.report()
        if found.error:
            self.report("error", found.error, f"Set {discovery.OVERRIDE} to a HIP library's full path, or unset it.")
        elif discovery.is_turned_off():
            text = f"{discovery.OVERRIDE} is {discovery.NO_LIBRARY}, so kernels run on the emulator."
            self.report("note", text, "For a GPU, unset it.")
        elif found.library is None:
            self._explain_no_gpu(found.verdicts)
        rows: list[dict[str, object]] = []
        for verdict in found.verdicts:
            library = found.library if verdict.trial and verdict.trial.device_count else None
            rows.append(
                {
                    "path": str(library.path if library else verdict.candidate.path),
                    "source": verdict.candidate.source,
                    "version": verdict.trial and verdict.trial.version,
                    "taken": library is not None,
                    "reason": verdict.reason,
                }
            )
        return rows

    def _explain_no_gpu(self, verdicts: tuple[selection.Verdict, ...]) -> None:
        trials = [verdict.trial for verdict in verdicts if verdict.trial]
        started = [verdict.candidate.path for verdict in verdicts if verdict.trial and not verdict.trial.error]
        masks = [name for name in _MASKS if name in os.environ]
        skipped = (verdict.candidate.path for verdict in verdicts if not verdict.trial)
        better = next((path for path in skipped if (trial := hip.try_apart(path)) and trial.device_count), None)
        if better:
            cure = f"Set {discovery.OVERRIDE} to it. To use torch as well, install a PyTorch that supports this GPU."
            self.report("warning", f"{better} sees a GPU, but a library that sees none comes first.", cure)
        elif not trials:
            self.report(
                "note", "There is no HIP library, so kernels run on the emulator.", f"For a GPU, install {_GET_HIP}."
            )
        elif all(trial.error for trial in trials):
            self.report("error", f"No HIP library can be used: {trials[0].error}", f"Install {_GET_HIP}.")
        elif cause := next(filter(None, map(comgr.problem, started)), None):
            cure = f"Install {_GET_HIP} whole, with what its comgr needs. A copy of HIP's library alone does not work."
            self.report("error", f"HIP sees no GPU, because it cannot load its compiler, comgr. {cause}", cure)
        elif any(map(_sees_a_gpu_without_override, started)):
            text = f"HIP sees no GPU, because {_OVERRIDE} is {env.HipEnvManager.override_gfx_version.typed()!r}."
            self.report("warning", text, "Unset it, or set it to the three numbers of a chip, such as 11.0.0.")
        elif masks:
            self.report("warning", f"HIP sees no GPU, and {masks[0]} is set.", f"Unset {', '.join(masks)}.")
        elif not _WINDOWS and KERNEL_DRIVER.exists() and not os.access(KERNEL_DRIVER, os.R_OK | os.W_OK):
            cure = "Add yourself to the groups `render` and `video`, and log in again."
            self.report("warning", f"HIP sees no GPU, and you may not open {KERNEL_DRIVER}.", cure)
        else:
            cure = "If this machine has an AMD GPU, install a driver and a release of HIP that support it."
            self.report("note", "HIP sees no GPU, so kernels run on the emulator.", cure)

    def devices(self) -> list[dict[str, object]]:
        """Check the GPUs and the emulator. Return a row for each."""
        if not self.has_runtime:
            return []
        try:
            self.gpus = devices.gpus() if selection.report().library else []
        except DeviceError as error:
            self.report("error", error, f"Install {_GET_HIP}.")
        self.usable = [gpu for gpu in self.gpus if gpu.arch in TARGETS]
        self._check_gpus()
        emulators = self._emulator()
        self.usable += emulators
        return [
            {"index": each.index, "name": each.name, "target_id": each.target_id, "supported": each in self.usable}
            for each in self.gpus + emulators
        ]

    def _check_gpus(self) -> None:
        for gpu in self.gpus:
            if gpu not in self.usable:
                cure = "Hide this one with HIP_VISIBLE_DEVICES." if self.usable else _NO_USABLE_GPU
                self.report("warning", f"{gpu} is not supported.", f"`flydsl targets` lists those that are. {cure}")
        if len({gpu.arch for gpu in self.gpus}) > 1:
            text = f"The GPUs differ in architecture, and code that names none gets {self.gpus[0]}."
            self.report("note", text, "To use another, set HIP_VISIBLE_DEVICES to its number.")
        if self.gpus and (arch := devices.default_arch()) not in {gpu.arch for gpu in self.gpus}:
            text = f"get_rocm_arch() answers {arch}, which no GPU here is, so kernels may choose wrong instructions."
            self.report("warning", text, "Unset FLYDSL_GPU_ARCH and ARCH.")
        if _WINDOWS and self.gpus and env.hip.override_gfx_version:
            self.report("note", "HIP ignores HSA_OVERRIDE_GFX_VERSION on Windows.", "Unset it.")

    def _emulator(self) -> list[Device]:
        try:
            device = devices.emulator()
            devices.emulator_library()
        except UnknownTargetError as error:
            self.report("error", error, "Correct FLYDSL_GPU_ARCH or ARCH, or unset them.")
        except DeviceError as error:
            self.report("error", error, native.REBUILD)
        else:
            if device.target.family.emulated:
                return [device]
            self.report("note", f"The emulator cannot run {device.arch}.", "Set FLYDSL_GPU_ARCH to one that it can.")
        return []

    def cache(self) -> Summary | None:
        """Check that the cache can be written. Return what it holds."""
        if not self.has_toolchain:
            return None
        try:
            facts: Summary = importlib.import_module("flydsl.compiler.cache").describe()
        except Exception as error:  # noqa: BLE001 (a diagnosis goes on, whatever is wrong)
            self.report("error", f"The compiler cannot be loaded, or its cache cannot be read: {error}", _REINSTALL)
            return None
        folder = Path(facts["folder"]).absolute()
        try:
            tempfile.TemporaryFile(dir=next(path for path in (folder, *folder.parents) if path.exists())).close()
        except (OSError, StopIteration):
            text = f"The cache {folder} cannot be written, so every process compiles afresh."
            self.report("warning", text, "Set FLYDSL_RUNTIME_CACHE_DIR to a folder of your own.")
        if len(str(folder)) > LONGEST_FOLDER and not _has_long_paths():
            text = f"The cache {folder} is so deep that Windows may refuse the paths of its files."
            self.report("warning", text, "Set FLYDSL_RUNTIME_CACHE_DIR to a shorter path, or set LongPathsEnabled.")
        return {**facts, "folder": str(folder)}

    def trials(self) -> list[dict[str, object]]:
        """Run something on each usable device. Return the outcomes."""
        rows: list[dict[str, object]] = []
        for device in self.usable:
            try:
                sample = importlib.import_module(
                    "flydsl.cli.sample_kernel" if self.has_toolchain else "flydsl.cli.sample_copy"
                )
                outcome, passed = sample.check(device), True
            except Exception as error:  # noqa: BLE001
                outcome, passed = f"failed with {type(error).__name__}", False
                cure = _REINSTALL if device.emulated else f"Install {_GET_HIP}. If it is current: {_REINSTALL}"
                self.report("error", f"The trial on {device} failed: {error}", cure)
            rows.append({"device": str(device), "passed": passed, "outcome": outcome})
        return rows


def _sees_a_gpu_without_override(library: Path) -> bool:
    """A value that HIP cannot read, even an empty one, or a chip that it does not know, hides every GPU."""
    others = {name: value for name, value in os.environ.items() if name != _OVERRIDE}
    return _OVERRIDE in os.environ and bool((trial := hip.try_apart(library, others)) and trial.device_count)


def _has_long_paths() -> bool:
    if sys.platform == "win32":
        ask = getattr(ctypes.windll.ntdll, "RtlAreLongPathsEnabled", None)  # Wine lacks it, and has no limit
        return ask is None or bool(ask() & 0xFF)
    return True


def _installed_version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None
