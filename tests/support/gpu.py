"""`pytest --gpu`: the tests that launch kernels on host arrays get their results from a GPU.

Such a launch runs twice. The emulator goes first, so that a kernel which is meant to fault raises there, and cannot
hang a GPU. Then the GPU runs on copies of the memory as it was before, and its results replace the emulator's. A copy
keeps the strides, the alignment and the overlaps of the arrays, so one test body serves both.
"""

import ctypes
import dataclasses
import struct
import weakref

import numpy as np
import pytest

from flydsl import runtime
from flydsl.runtime import devices, executable, sharing, timing
from flydsl.targets import DEFAULT_ARCH, TARGETS

ALIGNMENT = 256
MOST_BYTES = 1 << 30  # tests of far addresses map much more than they touch
LAUNCHES = "launches on a GPU"


def supported():
    return [each for each in runtime.gpus() if each.is_supported]


def _abilities(target):
    return dataclasses.replace(target.family, name="", title="")


def gpu_for(arch):
    """The GPU that takes a case for `arch`: that chip, or else one with the same instructions."""
    alike = [each for each in supported() if _abilities(each.target) == _abilities(TARGETS[arch])]
    return min(alike, key=lambda each: each.arch != arch, default=None)


@dataclasses.dataclass
class _Span:
    """Host memory that overlapping arrays share."""

    begin: int
    end: int
    writable: list

    def upload(self, gpu):
        self.skew = self.begin % ALIGNMENT
        contents = bytes(self.skew) + ctypes.string_at(self.begin, self.end - self.begin)
        self.copy = runtime.DeviceArray.from_numpy(np.frombuffer(contents, np.uint8), gpu)
        self.shift = self.copy.address + self.skew - self.begin

    def download(self):
        contents = self.copy.numpy()
        for begin, size in self.writable:
            ctypes.memmove(begin, contents.ctypes.data + self.skew + begin - self.begin, size)


def _spans(views):
    spans = []
    for view in sorted((each for each in views if each.nbytes_spanned), key=lambda each: each.lowest_address):
        begin, size = view.lowest_address, view.nbytes_spanned
        if not spans or begin > spans[-1].end:
            spans.append(_Span(begin, begin, []))
        spans[-1].end = max(spans[-1].end, begin + size)
        spans[-1].writable += [] if view.read_only else [(begin, size)]
    return spans


def _moved(slots, spans, streams):
    """The slots with each address led to its copy, and with the null stream for the emulator's."""
    return [
        0 if slot in streams else slot + sum(span.shift for span in spans if span.begin <= slot <= span.end)
        for slot in slots
    ]


def _redirect(patch, note_launch):
    emulate, share, shared = executable.Executable._emulate, sharing.SharedRange.__init__, weakref.WeakSet()

    def note_sharing(self, *args, **kwargs):
        share(self, *args, **kwargs)
        shared.add(self)

    def on_both(program, device, packed, views):
        gpu, spans = next((each for each in supported() if each.arch == device.arch), None), _spans(views)
        has_unknown_memory = any(each.close.alive for each in shared)
        if not gpu or has_unknown_memory or timing.current_card() or sum(s.end - s.begin for s in spans) > MOST_BYTES:
            return emulate(program, device, packed, views)
        for span in spans:
            span.upload(gpu)
        if b"hidden_hostcall_buffer" not in program._source[0]:  # or it would print twice
            emulate(program, device, packed, views)
        slots = [slot for (slot,) in struct.iter_unpack("<Q", packed)]
        launches = program.plan(slots)
        program.run(gpu, _moved(slots, spans, {launch.stream for launch in launches}))
        gpu.synchronize()
        for span in spans:
            span.download()
        return note_launch(len(launches))

    patch.setattr(sharing.SharedRange, "__init__", note_sharing)
    patch.setattr(executable.Executable, "_emulate", on_both)
    for arch, emulated in dict(devices._EMULATED).items():
        gpu = gpu_for(arch)
        patch.setitem(devices._EMULATED, arch, devices._EMULATED[gpu.arch] if gpu else emulated)


@pytest.fixture
def on_gpu(request, monkeypatch):
    """With `--gpu`, sends the test's launches to a GPU, and is that GPU's architecture. Otherwise it is None."""
    if not request.config.getoption("--gpu"):
        return None
    arch = getattr(request.node, "callspec", None) and request.node.callspec.params.get("arch")
    if arch in TARGETS and not gpu_for(arch):
        pytest.skip("a case for another family of GPUs")
    request.node.user_properties.append((LAUNCHES, 0))
    _redirect(monkeypatch, lambda count: request.node.user_properties.append((LAUNCHES, count)))
    return supported()[0].arch


@pytest.fixture
def run(on_gpu):
    """`run(launcher, *arguments, arch="gfx942")`: call a launcher with NumPy arrays, on the emulator.

    With `--gpu` it runs on a GPU of that architecture's family, or on the first if the test names none.
    """

    def call(launcher, *arguments, arch=None):
        with runtime.emulate(arch or on_gpu or DEFAULT_ARCH):
            launcher(*arguments)

    return call


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the tests that are marked `gpu` on this machine's GPUs")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: uses a GPU under --gpu. A test gets it with `run`, `on_gpu` or `gpus`")
    if config.getoption("--gpu") and not supported():
        raise pytest.UsageError("--gpu needs a supported GPU. `flydsl doctor` tells why there is none.")


def pytest_itemcollected(item):
    if {"on_gpu", "gpus"} & set(getattr(item, "fixturenames", ())):
        item.add_marker("gpu")


def _launches(report):
    return [count for name, count in report.user_properties if name == LAUNCHES]


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("--gpu"):
        counts = [sum(each) for each in map(_launches, terminalreporter.stats.get("passed", ())) if each]
        terminalreporter.write_line(
            f"Of the tests with host arrays that passed, {sum(map(bool, counts))} made {sum(counts)} launches on "
            f"{' and '.join(map(str, supported()))}, and {counts.count(0)} had none for it."
        )
