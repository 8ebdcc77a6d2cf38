"""Keeps the pretence up in the program's code that others call: threads, and all that autograd calls back."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable

import torch
from torch.autograd.function import BackwardCFunction, Function

from flydsl.emulate import operators, tensors
from flydsl.emulate.tensors import Tensor, call

_GPUS = "_flydsl_gpus"  # an attribute of a custom Function's node: the GPU of each result, by its number


def _in_threads() -> None:
    start = threading.Thread.start

    def run(body: Callable[[], None]) -> None:
        operators.enter_thread()
        with tensors.pretence():
            body()

    def start_thread(thread: threading.Thread) -> None:
        thread.run = functools.partial(run, thread.run)  # type: ignore[method-assign]
        start(thread)

    threading.Thread.start = start_thread  # type: ignore[method-assign,assignment]


def _in_the_engine() -> None:
    run_backward = torch.autograd._engine_run_backward

    def run(*args: object, **kwargs: object) -> object:
        with tensors.pretence():
            return run_backward(*args, **kwargs)

    torch.autograd._engine_run_backward = run


def _in_functions() -> None:
    """Each gradient of a custom Function is where its result was. The engine makes gradients unseen."""
    apply = Function.__dict__["apply"]

    def forward(cls: type[Function], *args: object, **kwargs: object) -> object:
        results = apply.__get__(None, cls)(*args, **kwargs)
        for result in tensors.tensors_in(results):
            with tensors.unpretended():
                node, number = result.grad_fn, result.output_nr
            if isinstance(node, BackwardCFunction):
                vars(node).setdefault(_GPUS, {})[number] = tensors.gpu_of(result) or call.gpu
        return results

    def pretending(backward: Callable[..., object]) -> Callable[..., object]:
        def run(node: BackwardCFunction, *gradients: object) -> object:
            gpus = getattr(node, _GPUS, {})
            for number, gradient in enumerate(gradients):
                if gpu := gpus.get(number, next(iter(gpus.values()), call.gpu)):
                    tensors.adopt(gradient, gpu)
            with tensors.as_the_program():
                return backward(node, *gradients)

        return run

    Function.apply = classmethod(forward)
    for name in ("apply", "apply_boxed"):
        if hasattr(BackwardCFunction, name):
            setattr(BackwardCFunction, name, pretending(getattr(BackwardCFunction, name)))


def _hook(hook: Callable[[object], object], gpu: torch.device | None, value: object) -> object:
    if gpu:
        tensors.adopt(value, gpu)
    with tensors.as_the_program():
        return hook(value)


def _in_hooks() -> None:
    register, push = Tensor.register_hook, torch._C._autograd._push_saved_tensors_default_hooks

    @functools.wraps(register)
    def register_hook(tensor: Tensor, hook: Callable[[Tensor], Tensor | None]) -> object:
        with tensors.unpretended():
            return register(tensor, functools.wraps(hook)(functools.partial(_hook, hook, tensors.gpu_of(tensor))))

    def push_hooks(pack: Callable[[Tensor], object], unpack: Callable[[object], Tensor]) -> None:
        push(lambda tensor: _hook(pack, call.gpu, tensor), functools.partial(_hook, unpack, None))

    Tensor.register_hook = register_hook
    torch._C._autograd._push_saved_tensors_default_hooks = push_hooks


def install() -> None:
    """Keep the pretence up wherever torch calls the program's own code."""
    _in_threads()
    _in_the_engine()
    _in_functions()
    _in_hooks()
