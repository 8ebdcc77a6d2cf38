"""Windows refuses long paths unless LongPathsEnabled is set. Linux and Wine never do, so tests must measure."""

import os
import sys
from pathlib import Path

import pytest

EVENTS = ("open", "os.mkdir", "os.rename", "os.link", "os.listdir", "os.scandir")


def deep_folder(root):
    """Make a folder past 260 characters, or skip the test."""
    folder = root.joinpath(*["a rather long name for a folder"] * 9)
    try:
        folder.mkdir(parents=True)
    except OSError:
        pytest.skip("this Windows has LongPathsEnabled off")
    return folder


def watch():
    """Return a set that collects every path that this process uses from now on. Nothing ends that."""
    used = set()

    def hook(event, arguments):
        if event in EVENTS:
            used.update(os.fspath(each) for each in arguments[:2] if isinstance(each, (str, Path)))

    sys.addaudithook(hook)
    return used
