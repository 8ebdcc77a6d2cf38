"""The parts of the reference. They name modules, and the modules say which names they have."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Part:
    module: str
    alias: str = ""  # what programs call the module, if not by its name
    inner: str = ""  # patterns for the public modules in it
    results: str = ""  # classes that its functions return and that it does not export, each as `module.Class`
    topics: dict[str, str] = field(default_factory=dict)  # a page for each

    @property
    def name(self) -> str:
        return self.alias or self.module


# Each topic has the names that these modules define, and a `.name` wherever it is from. The rest get a last page.
LANGUAGE = {
    "Numbers": "numeric aliases",
    "Vectors": "vector",
    "Named vector types": "vector_aliases",
    "Arithmetic and mathematics": "arith math composed .FastMathFlags .RoundingMode",
    "Threads, waves and blocks": "gpu",
    "Compile time, streams and printing": "compile_time annotations printing .Constexpr",
    "Layouts": "layouts",
    "The layout algebra": "algebra int_tuples views",
    "Tensors and pointers": "tensor pointer memory .get_iter .get_layout",
    "Structs and shared memory": "composite storage shared_memory",
    "Copies": "copy copy_atoms atoms",
    "Matrix products": "gemm matrix_atoms .GemmTraversalOrder .MmaOperand",
    "Atomics and address spaces": "llvm enum",
    "External code": "extern",
    "MLIR's values and types": "conversion arith_value",
}

COMPILED = (
    "artifact.Artifact jit_argument.TensorArgument jit_function.JitFunction kernel_function.KernelFunction "
    "kernel_function.KernelLauncher"
)

PARTS = [
    Part("flydsl.expr", "fx", inner="extern", topics=LANGUAGE),
    Part("flydsl.extension.coop", "fx.coop"),
    Part("flydsl.extension.random", "fx.random"),
    Part("flydsl.expr.rocdl", "fx.rocdl", inner="*"),
    Part("flydsl.compiler", "flyc", inner="extern_link protocol", results=COMPILED),
    Part("flydsl.layout"),
    Part("flydsl.runtime", inner="profile sanitizer timing"),
    Part("flydsl.aot"),
    Part("flydsl.autotune"),
    Part("flydsl.targets"),
    Part("flydsl.kernels"),
    Part("flash_attn", inner="*"),
]
