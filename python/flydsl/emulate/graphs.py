"""torch.cuda's graphs. As on a GPU, what is captured does not run until it is replayed, and then on the same memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from flydsl.emulate import operators, streams, tensors
from flydsl.emulate.streams import captures
from flydsl.emulate.tensors import Tensor, tensors_in
from flydsl.runtime import LaunchError, executable


def _written(operator: torch._ops.OpOverload, args: Sequence[object], kwargs: dict[str, object]) -> list[Tensor]:
    parameters = operator._schema.arguments
    given = {**{parameter.name: value for parameter, value in zip(parameters, args, strict=False)}, **kwargs}
    return list(
        tensors_in([given.get(each.name) for each in parameters if each.alias_info and each.alias_info.is_write])
    )


def _results_for_now(operator: torch._ops.OpOverload, args: Sequence[object], kwargs: dict[str, object]) -> object:
    """Run an operator for the shapes of its results, and undo what it writes."""
    saved = [(tensor, tensor.clone()) for tensor in _written(operator, args, kwargs)]
    try:
        return operator(*args, **kwargs)
    except (IndexError, RuntimeError):  # its indices may be the result of a kernel that has not run
        args, kwargs = tree_map_only(Tensor, lambda tensor: tensor.to("meta"), (args, kwargs))
        return tree_map_only(Tensor, lambda shape: torch.zeros_like(shape, device="cpu"), operator(*args, **kwargs))
    finally:
        for tensor, before in saved:
            if tensor.shape == before.shape:
                tensor.copy_(before)


def _repeat(
    operator: torch._ops.OpOverload, args: Sequence[object], kwargs: dict[str, object], results: object
) -> None:
    fresh = operator(*args, **kwargs)
    if not operator._schema.is_mutable:
        for result, value in zip(tensors_in(results), tensors_in(fresh), strict=True):
            result.copy_(value)


class _Recorder(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import its compiler

    def __torch_dispatch__(
        self,
        operator: torch._ops.OpOverload,
        types: Sequence[type],
        args: Sequence[object] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        kwargs, graph = kwargs or {}, captures.get(streams.current_stream().cuda_stream)
        if graph is None or not (tensors.call.gpu or tensors.gpu_of((args, kwargs))):
            return operator(*args, **kwargs)
        if operators.runs_python(operator):  # a GPU runs that once, and records what it launches
            with self:
                return operators.run_kernel(operator, *args, **kwargs)
        if operator._can_decompose():  # under inference_mode these arrive whole, and `reshape` only claims to be a view
            with self:
                return operator.decompose(*args, **kwargs)
        if operator.is_view or torch.Tag.inplace_view in operator.tags:
            return operator(*args, **kwargs)
        streams.refuse_in_capture(f"{operator}, which waits for a value,", _needs_values(operator, args))
        results = _results_for_now(operator, args, kwargs)
        # Aliases keep the memory, and are not reshaped by what the program does later.
        graph.add(functools.partial(_repeat, operator, *tree_map_only(Tensor, Tensor.detach, (args, kwargs, results))))
        return results


def _needs_values(operator: torch._ops.OpOverload, args: Sequence[object]) -> bool:
    if operator is torch.ops.aten.index.Tensor:
        return any(index.dtype == torch.bool for index in tensors_in(args[1]))
    return not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}.isdisjoint(operator.tags)


def _launch_or_capture(program: executable.Executable, slots: Sequence[int], run: Callable[[], None]) -> None:
    graphs = {captures.get(launch.stream) for launch in program.plan(slots)} if captures else set()
    if len(graphs) > 1:
        raise LaunchError(
            "this launcher uses a stream that is being captured and one that is not, which `flydsl emulate` does not "
            "support. Make the second stream wait for the first, so that it joins the capture."
        )
    if graph := next(iter(graphs), None):
        graph.add(run)
    else:
        run()


class CUDAGraph:
    """`torch.cuda.CUDAGraph`: the operators and launches of a capture, in their order."""

    def __init__(self, keep_graph: bool = False) -> None:
        self._nodes: list[Callable[[], None]] | None = None
        self._recorder = _Recorder()

    def add(self, node: Callable[[], None]) -> None:
        """Record work, which each replay does."""
        assert self._nodes is not None
        self._nodes.append(node)

    def capture_begin(self, pool: object = None, capture_error_mode: str = "global") -> None:
        """Record what goes to the current stream, in place of running it."""
        if self._nodes is not None:
            raise RuntimeError("this graph already holds a capture. Make a new one, or call `reset`.")
        if not (handle := streams.current_stream().cuda_stream):
            raise RuntimeError("a graph cannot be captured on the default stream. Use `with torch.cuda.graph(...)`.")
        streams.refuse_in_capture("another capture", handle in captures)
        self._nodes, captures[handle] = [], self
        self._recorder.__enter__()

    def capture_end(self) -> None:
        """Stop recording, on every stream that has joined the capture."""
        if not (handles := [handle for handle, graph in captures.items() if graph is self]):
            raise RuntimeError("this graph is not being captured")
        self._recorder.__exit__(None, None, None)
        for handle in handles:
            del captures[handle]

    def instantiate(self) -> None:
        """Raise unless there is a capture. Nothing needs preparing."""
        if self._nodes is None:
            raise RuntimeError("this graph holds no capture")

    def replay(self) -> None:
        """Do the recorded work."""
        self.instantiate()
        streams.refuse_in_capture("a replay", streams.is_current_stream_capturing())
        with tensors.unpretended(), torch.no_grad():
            for node in self._nodes or ():
                node()

    def reset(self) -> None:
        """Forget the capture."""
        self._nodes = None

    def pool(self) -> tuple[int, int]:
        """The handle of its memory pool."""
        return graph_pool_handle()


def graph_pool_handle() -> tuple[int, int]:
    """The handle of a memory pool, which is always the same."""
    return (0, 1)  # all graphs take their memory from the host's allocator


class graph:
    """`torch.cuda.graph`: a block that is captured, on a stream of its own."""

    def __init__(
        self,
        cuda_graph: CUDAGraph,
        pool: object = None,
        stream: streams.Stream | None = None,
        capture_error_mode: str = "global",
    ) -> None:
        self.cuda_graph, self.capture_stream = cuda_graph, stream or streams.Stream()

    def __enter__(self) -> None:
        streams.synchronize()
        self.capture_stream.__enter__()
        try:
            self.cuda_graph.capture_begin()
        except RuntimeError:
            self.capture_stream.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self.cuda_graph.capture_end()
        self.capture_stream.__exit__()


def install() -> None:
    """Let a capture record the launches of kernels."""
    executable.EMULATION_WRAPPERS.append(_launch_or_capture)
