"""Writes the reference's pages, as Markdown with the directives of Sphinx's Python domain."""

import importlib
import inspect
import json
import pkgutil
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from types import ModuleType

from manual.glossary import Glossary
from manual.names import Entry, describe, public_names
from manual.pages import toctree
from manual.parts import Part
from manual.source import home_of

_DOCTEST = re.compile(r"(?m)^>>> .*(?:\n.+)*")
_CALLABLE = ("class", "exception", "function", "method")
_LONGEST_SIGNATURE = 150  # in characters. A longer one gets a line for each parameter.
_LEFT_OVER = "Other names"
_GLOSSARY = """# Types in signatures

These names appear in signatures, where they say what a function takes or returns. They are not part of the interface,
so do not import them."""

Sections = dict[str, list[Entry]]  # by what programs call the module


def markdown(docstring: str) -> str:
    """A docstring is Markdown already, but for its doctests."""
    return _DOCTEST.sub(lambda doctest: f"```pycon\n{doctest[0]}\n```", docstring)


def _modules(part: Part) -> Iterator[tuple[str, ModuleType]]:
    """The part's modules, each with what programs call it."""

    def below(package: ModuleType) -> Iterator[tuple[str, ModuleType]]:
        for found in pkgutil.iter_modules(getattr(package, "__path__", ())):
            if found.name[0] != "_" and any(fnmatchcase(found.name, each) for each in patterns):
                module = importlib.import_module(f"{package.__name__}.{found.name}")
                yield part.name + module.__name__.removeprefix(part.module), module
                yield from below(module)

    patterns = [*part.inner.split(), *(each.partition(".")[0] for each in part.results.split())]
    top = importlib.import_module(part.module)
    yield part.name, top
    yield from below(top)


def topic_of(entry: Entry, part: Part) -> str:
    topics = {word: topic for topic, words in part.topics.items() for word in words.split()}
    home = entry.home.rpartition(".")[2].lstrip("_")
    return topics.get(f".{entry.name}") or topics.get(home, _LEFT_OVER)


def _in_reading_order(entry: Entry) -> list[str | int]:
    """`Int8` comes before `Int16`."""
    return [int(each) if each.isdigit() else each for each in re.split(r"(\d+)", entry.name.lstrip("_").lower())]


class Reference:
    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self.modules = {part.name: dict(_modules(part)) for part in parts}
        values = {prefix: names for part in parts for prefix, names in self._values(part)}
        self.classes: dict[type, str] = {}
        for prefix, names in values.items():
            for name, value in names.items():
                if inspect.isclass(value) and (value not in self.classes or value.__name__ == name):
                    self.classes[value] = f"{prefix}.{name}"
        self.entries: Sections = {
            prefix: [describe(name, value, module, self.classes) for name, value in values[prefix].items()]
            for modules in self.modules.values()
            for prefix, module in modules.items()
        }
        homes = {(each.home, each.name): f"{at}.{each.name}" for at, found in self.entries.items() for each in found}
        self.glossary = Glossary(homes | {(home_of(cls), cls.__name__): name for cls, name in self.classes.items()})
        for entry in (each for found in self.entries.values() for each in found):
            self._link_types(entry)

    def _link_types(self, entry: Entry) -> None:
        entry.signatures = [self.glossary.signature(each, entry.home) for each in entry.signatures]
        if entry.options.get("type"):
            entry.options["type"] = self.glossary.annotation(entry.options["type"], entry.home)
        if entry.kind == "type":
            self.glossary.explain(entry, entry.options["canonical"])
        for member in entry.members:
            self._link_types(member)

    def _values(self, part: Part) -> Iterator[tuple[str, dict[str, object]]]:
        """An inner module does not repeat what the part's own module has."""
        (_, top), *inner = self.modules[part.name].items()
        shown = public_names(top)
        yield part.name, shown
        for prefix, module in inner:
            if results := [each for each in part.results.split() if f"{part.name}.{each}".startswith(f"{prefix}.")]:
                offered = {name: vars(module)[name] for name in (each.rpartition(".")[2] for each in results)}
            else:
                offered = public_names(module)
            yield prefix, {name: value for name, value in offered.items() if shown.get(name) is not value}

    def undocumented(self) -> Iterator[str]:
        for modules in self.modules.values():
            yield from (f"`{name}` has no docstring." for name, module in modules.items() if not module.__doc__)
        for prefix, entries in self.entries.items():
            for entry in entries:
                yield from (f"`{prefix}.{name}` in {home} has no docstring." for name, home in entry.undocumented())

    def top_pages(self) -> list[str]:
        return [*(f"reference/{part.name}" for part in self.parts), "reference/types"]

    def _directive(self, entry: Entry, fence: str = "`````") -> str:
        """Overloads stand one above the other, and the last has the text."""
        bases = ", ".join(f"`{self.classes.get(each, each.__name__)}`" for each in entry.bases)
        body = [markdown(entry.doc), f"Derives from {bases}." if bases else ""]
        body += [self._directive(member, fence[1:]) for member in entry.members]
        blocks = []
        for number, signature in enumerate(entry.signatures, 1):
            options = {key: value for key, value in entry.options.items() if value or key.endswith("method")}
            if entry.kind in _CALLABLE and len(re.sub(r"~[\w.]+\.", "", signature)) <= _LONGEST_SIGNATURE:
                options["single-line-parameter-list"] = ""
            if number > 1:
                options["no-index"] = ""
            if number > 1 or len(fence) < 5:
                options["no-contents-entry"] = ""
            lines = [f":{key}: {json.dumps(value) if value else ''}" for key, value in options.items()]
            text = "\n\n".join(filter(None, body)) if number == len(entry.signatures) else ""
            blocks.append("\n".join([f"{fence}{{py:{entry.kind}}} {entry.name}{signature}", *lines, "", text, fence]))
        return "\n\n".join(blocks)

    def _section(self, prefix: str, entries: list[Entry]) -> list[str]:
        return [f"```{{py:currentmodule}} {prefix}\n```", *map(self._directive, sorted(entries, key=_in_reading_order))]

    def _topics(self, part: Part) -> dict[str, str]:
        """The pages of the topics that have names."""
        pages = {}
        for topic in [*part.topics, _LEFT_OVER]:
            blocks = []
            for prefix in self.modules[part.name]:
                if entries := [each for each in self.entries[prefix] if topic_of(each, part) == topic]:
                    blocks += self._section(prefix, entries)
            if blocks:
                slug = "-".join(re.findall(r"\w+", topic.replace("'", "").lower()))
                pages[f"reference/{part.name}/{slug}"] = "\n\n".join([f"# {topic}", *blocks])
        return pages

    def _glossary(self) -> str:
        entries = sorted(self.glossary.entries.values(), key=_in_reading_order)
        return "\n\n".join([_GLOSSARY, *(block for each in entries for block in self._section(each.home, [each]))])

    def pages(self) -> dict[str, str]:
        """The text of each page, by its place in the site. Those of `top_pages` lead to the others."""
        pages = {"reference/types": self._glossary()}
        for part in self.parts:
            blocks = []
            for prefix, module in self.modules[part.name].items():
                is_top = prefix == part.name
                if is_top or (self.entries[prefix] and not part.topics):
                    blocks += [f"{'#' if is_top else '##'} {prefix}", f"```{{py:module}} {prefix}\n```"]
                    blocks += [markdown(inspect.cleandoc(module.__doc__ or ""))]
                    blocks += [f"The module's full name is `{module.__name__}`."] if is_top and part.alias else []
                    blocks += [] if part.topics else self._section(prefix, self.entries[prefix])
            if part.topics:
                topics = self._topics(part)
                pages |= topics
                blocks.append(toctree(topics, "maxdepth: 1"))
            pages[f"reference/{part.name}"] = "\n\n".join(blocks)
        return pages
