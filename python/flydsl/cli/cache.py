"""`flydsl cache`."""

from __future__ import annotations

import argparse
import importlib
import json
import sys

from flydsl.cli import text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show", help="default: %(default)s")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(options: argparse.Namespace) -> int:
    """Show the cache, or clear it. Return the exit status."""
    try:
        cache = importlib.import_module("flydsl.compiler.cache")
    except ImportError as error:
        print(f"flydsl cache: the cache belongs to the compiler, which cannot be loaded: {error}", file=sys.stderr)
        return 1
    facts = cache.describe()
    if options.action == "clear":
        cache.clear()
        before, facts = facts, cache.describe()
        facts["removed"] = max(before["entries"] - facts["entries"], 0)
    removed = f"Removed {facts['removed']}. Now: " if "removed" in facts else ""
    print(json.dumps(facts, indent=2, default=str) if options.json else removed + text.cache(facts))
    return 0
