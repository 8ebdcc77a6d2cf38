import any_count

SOURCES = {
    "pack/names.py": """
import typing
from typing import Any as Anything, TypeAlias, TypeVar
Loose: TypeAlias = "list[Anything]"
Looser = Loose | None
Bounded = TypeVar("Bounded", bound=typing.Any)
Exact = list[int]
""",
    "pack/uses/one.py": """
from pack import names
from pack.names import Bounded, Exact, Looser as Renamed
def loose(a: Renamed, b: names.Loose, *c: "dict[str, Bounded]") -> names.typing.Any: ...
def exact(a: Exact, b: Literal["Any thing"], c) -> None:
    d: int = 0
""",
    "pack/uses/two.pyi": "Loose = int\nsame_spelling: Loose",
    "pack/compat/old.py": "from typing import Any\nexempt: Any",
}


def test_any_is_found_behind_every_kind_of_alias(tmp_path):
    for name, text in SOURCES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert any_count.count(tmp_path) == ({"pack/uses": 4}, {"pack/uses": 9})
