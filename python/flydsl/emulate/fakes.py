"""Keeps the pretence up for the fake tensors that torch traces with, as in `opcheck` and `torch.export`.

A fake tensor tells torch's C++ its device. If that were "cuda", autograd would ask for that device's streams, and a
build for the CPU would abort. So a fake tensor on a GPU is also the CPU's, with a mark on its storage.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch
from torch._library.fake_impl import FakeImplHolder
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorConverter, FakeTensorMode

from flydsl.emulate import tensors


def _mark_new_ones() -> None:
    make = FakeTensor.__new__

    def make_marked(
        cls: type[FakeTensor],
        fake_mode: FakeTensorMode,
        elem: torch.Tensor,
        device: tensors.DeviceLike,
        *args: object,
        **kwargs: object,
    ) -> FakeTensor:
        gpu = tensors.named_gpu(device)
        with tensors.unpretended():
            fake = make(cls, fake_mode, elem, tensors.CPU if gpu else device, *args, **kwargs)
        return tensors.placed(fake, gpu) if gpu else fake

    FakeTensor.__new__ = staticmethod(make_marked)


def _copy_marks() -> None:
    convert = FakeTensorConverter.from_real_tensor

    def convert_marked(
        converter: FakeTensorConverter, fake_mode: FakeTensorMode, t: torch.Tensor, *args: object, **kwargs: object
    ) -> FakeTensor:
        with tensors.unpretended():
            fake = convert(converter, fake_mode, t, *args, **kwargs)
        return tensors.placed(fake, gpu) if (gpu := tensors.gpu_of(t)) else fake

    FakeTensorConverter.from_real_tensor = convert_marked


def _answer_for_the_device() -> None:
    """A fake tensor's `device` is written in Python, so no mode is asked."""
    true_device = FakeTensor.device.fget

    def device(fake: FakeTensor) -> torch.device:
        found: torch.device = true_device(fake)
        return (tensors.gpu_of(fake) or found) if found == tensors.CPU and tensors.is_pretending() else found

    FakeTensor.device = property(device)


def _hide_marks_from_torch() -> None:
    """torch works out a fake result's device from those of the operands, of which only some may be marked yet."""
    dispatch = FakeTensorMode.dispatch

    def dispatch_unseen(*args: object, **kwargs: object) -> object:
        with tensors.unpretended():
            return dispatch(*args, **kwargs)

    FakeTensorMode.dispatch = dispatch_unseen


def _show_marks_to_the_program() -> None:
    """What `register_fake` was given sees the devices that the real operator does."""
    register = FakeImplHolder.register

    def register_pretending(
        holder: FakeImplHolder, func: Callable[..., object], *args: object, **kwargs: object
    ) -> object:
        @functools.wraps(func)
        def run(*operands: object, **options: object) -> object:
            with tensors.as_the_program():
                return func(*operands, **options)

        return register(holder, run, *args, **kwargs)

    FakeImplHolder.register = register_pretending


def install() -> None:
    """Make fake tensors pass for "cuda" tensors as real ones do."""
    _mark_new_ones()
    _copy_marks()
    _answer_for_the_device()
    _hide_marks_from_torch()
    _show_marks_to_the_program()
