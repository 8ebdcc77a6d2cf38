"""Our libraries need only the system, and offer only their C API."""

import sys
from pathlib import Path

import numpy as np
import pytest

import binaries
from common import NATIVE


@pytest.mark.parametrize("part", ["runtime", "emulator"])
def test_a_library_is_self_contained(part):
    name = f"flydsl_{part}.dll" if sys.platform == "win32" else f"libflydsl_{part}.so"
    assert binaries.faults(binaries.read_linkage(NATIVE / name)) == []


def test_an_ordinary_library_fails_the_check():
    found = binaries.faults(binaries.read_linkage(Path(np._core._multiarray_umath.__file__)))
    assert "exports PyInit__multiarray_umath" in found
    assert any(fault.startswith("needs") and "blas" in fault for fault in found)
    assert sys.platform == "win32" or any(fault.startswith("searches $ORIGIN") for fault in found)


def test_glibc_versions_compare_as_numbers():
    versions = ["GLIBC_2.3", "GLIBC_2.28", "GLIBC_2.29", "GLIBCXX_3.4"]
    linkage = binaries.Linkage(["flydsl_f"], ["libc.so.6"], versions, search_paths=[])
    assert binaries.faults(linkage) == ["needs GLIBC_2.29", "needs GLIBCXX_3.4"]
