"""Functions and globals: their attributes and linkage, before and after the lowering to the LLVM dialect."""

from __future__ import annotations

import math
import re

from flydsl._mlir import ir
from flydsl.toolchain.wire import Chip
from flydsl.toolchain.worker.arguments import limit_alignment
from flydsl.toolchain.worker.building import Refusal, attribute, body, pop_attribute

MAX_BLOCK_SIZE = 1024
_NAMES_A_HALF = re.compile(r'inline_asm[^"\n]*"[^"\n]*(\$\{?\d+\}?|\bv\d+)\.[lh]\b')
LDS_SPACE = 3
DYNAMIC_LDS_ALIGNMENT = 16

GPU_FUNC_ATTRIBUTES = frozenset(
    "arg_attrs function_type kernel known_block_size known_cluster_size known_grid_size private_attrib_attrs "  # noqa: SIM905
    "res_attrs sym_name sym_visibility workgroup_attrib_attrs workgroup_attributions".split()
)

# Attributes that the translation to LLVM ignores, and the LLVM attribute that means the same.
AS_PASSTHROUGH = {"rocdl.cluster_dims": "amdgpu-cluster-dims"}

# LLVM no longer reads these attributes. Each gives an output and an input mode, for all types or for f32.
DENORMAL_KEYS = {"denormal-fp-math": ("default", "float"), "denormal-fp-math-f32": ("float",)}
DENORMAL_MODES = {
    "ieee": "ieee",
    "preserve-sign": "preservesign",
    "positive-zero": "positivezero",
    "dynamic": "dynamic",
}

Passthrough = dict[str, str | None]


def only_gpu_module(module: ir.Operation) -> ir.Operation:
    """Return the `gpu.module` in a module, which must have just one."""
    found = [op.operation for op in body(module) if op.operation.name == "gpu.module"]
    if len(found) != 1:
        raise Refusal(module, f"the module must hold one `gpu.module`, not {len(found)}")
    return found[0]


def is_kernel(symbol: ir.OpView) -> bool:
    """Whether a function is marked as a kernel, before the lowering or after it."""
    return any(name in symbol.attributes for name in ("kernel", "gpu.kernel", "rocdl.kernel"))


def kernel_names(gpu_module: ir.Operation) -> list[str]:
    """Return the kernels' symbols, in their order."""
    return [symbol.attributes["sym_name"].value for symbol in body(gpu_module) if is_kernel(symbol)]


def _text(value: ir.Attribute) -> str:
    if isinstance(value, ir.BoolAttr):
        return str(value.value).lower()
    return str(getattr(value, "value", value))


def _pop_passthrough(function: ir.Operation) -> Passthrough:
    """Remove and merge every spelling of LLVM's string attributes."""
    entries: Passthrough = {}
    for name in ("passthrough", "llvm.passthrough"):
        listed = pop_attribute(function, name)
        if listed is not None and not isinstance(listed, ir.ArrayAttr):
            raise Refusal(function, f"`{name}` must be a list of names and of [name, value] pairs, not {listed}")
        for entry in listed or ():
            if isinstance(entry, ir.StringAttr):
                entries[entry.value] = None
            elif isinstance(entry, ir.ArrayAttr) and len(entry) == 2:
                entries[_text(entry[0])] = _text(entry[1])
            else:
                raise Refusal(function, f"an entry of `{name}` must be a name or a [name, value] pair, not {entry}")
    for name in list(function.attributes):
        if "-" in name or name in AS_PASSTHROUGH:
            value = pop_attribute(function, name)
            entries[AS_PASSTHROUGH.get(name, name)] = None if isinstance(value, ir.UnitAttr) else _text(value)
    return entries


def _passthrough_attribute(entries: Passthrough) -> ir.ArrayAttr:
    text = ir.StringAttr.get
    return ir.ArrayAttr.get(
        [text(k) if v is None else ir.ArrayAttr.get([text(k), text(v)]) for k, v in entries.items()]
    )


def prepare(gpu_module: ir.Operation) -> None:
    """Spell each `gpu.func`'s attributes so that its lowering keeps them: it drops those with no dialect prefix."""
    if not kernel_names(gpu_module):
        raise Refusal(gpu_module, "the `gpu.module` holds no kernel")
    for function in body(gpu_module):
        if function.operation.name == "func.func":  # the provider takes a public one for an entry point of its own
            function.attributes["sym_visibility"] = ir.StringAttr.get("private")
        if function.operation.name != "gpu.func":
            continue
        function.attributes["llvm.passthrough"] = _passthrough_attribute(_pop_passthrough(function))
        for name in list(function.attributes):
            if "." not in name and name not in GPU_FUNC_ATTRIBUTES:
                function.attributes[f"llvm.{name}"] = pop_attribute(function, name)
        required = pop_attribute(function, "rocdl.reqd_work_group_size")
        if required is None:
            continue
        if not isinstance(required, ir.DenseI32ArrayAttr) or len(required) != 3:
            raise Refusal(function, f"`rocdl.reqd_work_group_size` must be like array<i32: 64, 1, 1>, not {required}")
        known = attribute(function, "known_block_size")
        if known is not None and known != required:
            raise Refusal(function, f"the block is {list(known)}, but `rocdl.reqd_work_group_size` is {list(required)}")
        function.attributes["known_block_size"] = required  # which lowers to the attribute just removed


def _settle_block_size(kernel: ir.Operation, entries: Passthrough) -> None:
    """Give the kernel one range of block sizes. The user's wins; then the known size; then LLVM is left at 256."""
    spellings = (
        pop_attribute(kernel, "rocdl.flat_work_group_size"),
        entries.pop("amdgpu-flat-work-group-size", None),
        most if (most := pop_attribute(kernel, "rocdl.max_flat_work_group_size")) is None else f"1,{_text(most)}",
    )
    limit = next((_text(spelling) for spelling in spellings if spelling is not None), None)
    block = list(attribute(kernel, "rocdl.reqd_work_group_size") or ())
    threads = math.prod(block) if block else None
    if threads is not None and not 1 <= threads <= MAX_BLOCK_SIZE:
        raise Refusal(kernel, f"a block of {block} has {threads} threads; the limit is {MAX_BLOCK_SIZE}")
    if limit is None:
        return
    match = re.fullmatch(r"\s*(\d+)\s*,\s*(\d+)\s*", limit)
    low, high = map(int, match.groups()) if match else (0, 0)
    if not 1 <= low <= high <= MAX_BLOCK_SIZE:
        raise Refusal(kernel, f"the flat work group size must be 'MIN,MAX' within 1 to {MAX_BLOCK_SIZE}, not {limit!r}")
    if threads is not None and not low <= threads <= high:
        raise Refusal(kernel, f"a block of {block} is outside the kernel's flat work group size, {limit!r}")
    if threads is not None and low != high:  # LLVM takes a required size only with exactly that range
        del kernel.attributes["rocdl.reqd_work_group_size"]
    kernel.attributes["rocdl.flat_work_group_size"] = ir.StringAttr.get(f"{low},{high}")


def _settle_denormals(function: ir.Operation, entries: Passthrough) -> None:
    if not DENORMAL_KEYS.keys() & entries.keys():
        return
    modes = dict.fromkeys(("default", "float"), ("ieee", "ieee"))
    for key, kinds in DENORMAL_KEYS.items():
        if key in entries:
            words = (entries.pop(key) or "").replace(" ", "").split(",")
            if len(words) > 2 or not DENORMAL_MODES.keys() >= set(words):
                raise Refusal(function, f"`{key}` takes one or two of {', '.join(DENORMAL_MODES)}, not {words}")
            modes.update(dict.fromkeys(kinds, (DENORMAL_MODES[words[0]], DENORMAL_MODES[words[-1]])))
    fields = ", ".join(f"{kind}_output_mode = {out}, {kind}_input_mode = {in_}" for kind, (out, in_) in modes.items())
    function.attributes["denormal_fpenv"] = ir.Attribute.parse(f"#llvm.denormal_fpenv<{fields}>")


def _settle_features(function: ir.Operation, entries: Passthrough, chip: Chip) -> None:
    features = [feature.strip() for feature in (entries.get("target-features") or "").split(",") if feature]
    features += re.findall(r'"([^"]+)"', str(pop_attribute(function, "target_features")))
    waves = chip.wave_size
    if {f"-wavefrontsize{waves}", f"+wavefrontsize{96 - waves}"} & set(features):
        raise Refusal(function, f"kernels for {chip.arch} run in waves of {waves}; another size is not supported")
    # With halves of registers, LLVM loses a uniform 16-bit value that another block puts into the high half of a word.
    if chip.half_registers and not any("real-true16" in each for each in features):
        features.append("-real-true16")
    # These replace the provider's own features, which turn `v_fma_mix` off on gfx9.
    entries["target-features"] = ",".join([f"+wavefrontsize{waves}", *features])


def _finish_function(function: ir.Operation, chip: Chip) -> None:
    entries = _pop_passthrough(function)
    # The provider inlines every function, and aborts on one that forbids it.
    pop_attribute(function, "no_inline")
    entries.pop("noinline", None)
    if is_kernel(function):
        function.attributes["rocdl.kernel"] = ir.UnitAttr.get()
        _settle_block_size(function, entries)
        limit_alignment(function)
    else:
        function.attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
    _settle_denormals(function, entries)
    _settle_features(function, entries, chip)
    function.attributes["passthrough"] = _passthrough_attribute(entries)


def _finish_global(variable: ir.Operation) -> None:
    """An empty array in LDS is dynamic LDS, but only if it is external: LLVM takes an internal one at its word."""
    is_empty = "array<0 x" in str(variable.attributes["global_type"])
    if variable.attributes["addr_space"].value != LDS_SPACE or not is_empty:
        return
    variable.attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<external>")
    asked = attribute(variable, "alignment")
    alignment = max(DYNAMIC_LDS_ALIGNMENT, 0 if asked is None else asked.value)
    variable.attributes["alignment"] = ir.Attribute.parse(f"{alignment} : i64")


def finish(module: ir.Operation, chip: Chip, text: str) -> None:
    """Dissolve the lowered `gpu.module` into `module`, as the back end wants it. `text` is that of its source."""
    if "inline_asm" in text and _NAMES_A_HALF.search(text):
        chip = chip._replace(half_registers=False)  # so LLVM keeps them, and accepts that assembly
    gpu_module = only_gpu_module(module)
    for symbol in list(body(gpu_module)):
        symbol.move_before(gpu_module)
        if symbol.operation.name == "llvm.func" and len(symbol.regions[0].blocks):
            _finish_function(symbol, chip)
        elif symbol.operation.name == "llvm.mlir.global":
            _finish_global(symbol)
    gpu_module.erase()
