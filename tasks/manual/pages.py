"""Turns the repository's Markdown into the site's. The pages' lines keep their numbers."""

import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

# Code matches first, so that what looks like a link in it is left alone. Only a link to a file has a `target`.
_LINK = re.compile(
    r"(?ms)^ *```.*?^ *```$|`[^`\n]*`|(?:(?<=\]\()|^\[[^]^\n]+\]: )(?![a-z]+:)(?P<target>[^)#\s]+)",
)
_PICTURES = (".svg", ".png")
_LANGUAGES = {".py": "python", ".toml": "toml", ".cpp": "cpp", ".h": "cpp"}


def toctree(pages: Iterable[str], *options: str) -> str:
    entries = (page.replace("<", "</") if "<" in page else f"/{page}" for page in pages)
    return "\n".join(["```{toctree}", *(f":{each}" for each in options), "", *entries, "```"])


class Pages:
    """Everything in docs/, the Markdown at the top of the repository, and the files that they link to."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.texts: dict[str, str] = {}  # by their place in the site
        self.pictures: dict[str, Path] = {}
        self.origins: dict[str, str] = {}  # where in the repository a place comes from
        self.problems: list[str] = []
        for file in sorted([*root.glob("docs/**/*.md"), *root.glob("*.md")]):
            self._add(file.relative_to(root).as_posix())

    @staticmethod
    def place(path: str) -> str:
        """docs/ is the top of the site, and the rest is in a folder. Every file but a picture becomes a page."""
        place = path.removeprefix("docs/") if path.startswith("docs/") else f"repository/{path}"
        return place if place.endswith((".md", *_PICTURES)) else f"{place}.md"

    def _add(self, path: str) -> None:
        file, place = self.root / path, self.place(path)
        if place in self.origins:
            return
        self.origins[place] = path
        if file.suffix in _PICTURES:
            self.pictures[place] = file
        elif file.suffix == ".md":
            self.texts[place] = _LINK.sub(lambda match: self._relink(path, match), file.read_text(encoding="utf-8"))
        else:
            listing = f"`````{_LANGUAGES.get(file.suffix, 'text')}\n{file.read_text(encoding='utf-8')}\n`````"
            self.texts[place] = f"---\norphan: true\n---\n\n# {path}\n\n{listing}\n"

    def _relink(self, page: str, match: re.Match[str]) -> str:
        if not match["target"]:
            return match[0]
        path = posixpath.normpath(posixpath.join(posixpath.dirname(page), unquote(match["target"])))
        if path.startswith(("../", "/")) or not (self.root / path).is_file():
            line = match.string.count("\n", 0, match.start()) + 1
            self.problems.append(f"{page}:{line}: the link to {match['target']} leads to no file of the repository.")
            return match[0]
        self._add(path)
        link = posixpath.relpath(self.place(path), posixpath.dirname(self.place(page)) or ".")
        return match[0].removesuffix(match["target"]) + link
