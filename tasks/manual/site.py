"""Builds the site with Sphinx, and gathers all that is wrong with it."""

import io
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.util.console import nocolor
from sphinx.util.docutils import docutils_namespace, patch_docutils

from manual.pages import Pages, toctree
from manual.parts import Part
from manual.reference import Reference

SETTINGS = {
    "project": "flydsl",
    "extensions": ["myst_parser", "manual.links"],
    "myst_heading_anchors": 6,  # as the repository's viewer makes them
    "smartquotes": False,  # they would turn the `--` of a flag into a dash
    "python_maximum_signature_line_length": 1,  # `reference` marks those that are short enough for one paragraph
    "toc_object_entries_show_parents": "hide",
    "html_theme": "furo",
    "html_theme_options": {"top_of_page_buttons": []},
    "html_static_path": [str(Path(__file__).with_name("static"))],
    "html_css_files": ["manual.css"],
    "html_js_files": ["manual.js"],
    "html_copy_source": False,
    "html_show_copyright": False,
    "html_domain_indices": False,
    "html_use_index": False,
}


def _stage(folder: Path, texts: Mapping[str, str], pictures: Mapping[str, Path]) -> None:
    for place in [*texts, *pictures]:
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
    for place, text in texts.items():
        (folder / place).write_text(text, encoding="utf-8")
    for place, file in pictures.items():
        shutil.copyfile(file, folder / place)


def _run_sphinx(source: Path, out: Path, title: str) -> str:
    """Return its warnings."""
    warnings, settings = io.StringIO(), SETTINGS | {"html_title": title}
    nocolor()
    with patch_docutils(), docutils_namespace():
        Sphinx(source, None, out, source / ".doctrees", "html", settings, status=None, warning=warnings).build()
    return warnings.getvalue()


def build(root: Path, out: Path, title: str, groups: Mapping[str, list[str]], parts: Sequence[Part]) -> list[str]:
    """Write the site of the repository at `root`, and return its problems. The parts follow the page `reference`."""
    pages, reference = Pages(root), Reference(parts)
    texts = pages.texts | {f"{place}.md": text for place, text in reference.pages().items()}
    for caption, entries in groups.items():
        more = reference.top_pages() if "reference" in entries else []
        texts["index.md"] += "\n\n" + toctree([*entries, *more], "hidden:", f"caption: {caption}")

    with tempfile.TemporaryDirectory() as temporary:
        source = Path(temporary).resolve()
        _stage(source, texts, pages.pictures)
        warnings = _run_sphinx(source, out, title)

    def origin(match: re.Match[str]) -> str:
        place = Path(match[1]).as_posix()
        return pages.origins.get(place, place)

    warnings = re.sub(re.escape(str(source)) + r"[\\/]([^:\s]+)", origin, warnings)
    warnings = warnings.replace("document isn't included in any toctree", "add this page to tasks/manual/navigation.py")
    return [*reference.undocumented(), *pages.problems, *warnings.splitlines()]
