"""`flydsl.compat.aiter.enable`, on a small package that is laid out as aiter is and has no C++ part."""

import pytest

from support import stand_in

FILES = {
    "aiter/__init__.py": "AITER_TRITON_ONLY = True",
    "aiter/jit/__init__.py": "",
    "aiter/jit/core.py": "raise OSError('no hipcc')",
    "aiter/jit/utils/chip_info.py": "raise OSError('no rocminfo')",
    "aiter/ops/enum.py": """
from ..jit.core import compile_ops
ActivationType, QuantType = (type(compile_ops("core", n)(print)(0)) for n in ("ActivationType", "QuantType"))
native = compile_ops("other")(print)
""",
    "aiter/utility/dtypes.py": "from ..jit.utils.chip_info import get_gfx_runtime\nchip = get_gfx_runtime()",
    "aiter/ops/flydsl/__init__.py": "if True:\n    from .heavy import other\n    from .light import units as size",
    "aiter/ops/flydsl/heavy.py": "import a_missing_library",
    "aiter/ops/flydsl/light.py": "from aiter.jit.utils.chip_info import get_cu_num\nunits = get_cu_num()",
    "aiter_meta/csrc/include/aiter_enum.h": """
enum class ActivationType : int { No = -1, /* a, b */ First, Ninth = 0x9, // naïve = 1,
};
enum class QuantType { No, Some };
""",
}
PROGRAM = """
import flydsl.compat.aiter
flydsl.compat.aiter.enable()
flydsl.compat.aiter.enable()
import aiter
from aiter.ops.flydsl import size
print(size > 0, aiter.dtypes.chip, {each.name: each.value for each in aiter.ActivationType}, int(aiter.QuantType.Some))
aiter.ops.enum.native(1)
"""


@pytest.fixture
def folder(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path


def test_the_kernels_import_and_the_rest_says_what_it_lacks(folder):
    done = stand_in.python("-c", PROGRAM, cwd=folder, FLYDSL_GPU_ARCH="gfx1201", FLYDSL_EMULATE=1)
    assert done.stdout.strip() == "True gfx1201 {'No': -1, 'First': 0, 'Ninth': 9} 1", done.stderr
    assert "NotImplementedError: `print` is in aiter's C++ part" in done.stderr


def test_a_whole_aiter_is_left_alone(folder):
    (folder / "aiter/__init__.py").write_text("AITER_TRITON_ONLY = False", encoding="utf-8")
    assert "a_missing_library" in stand_in.python("-c", PROGRAM, cwd=folder).stderr
