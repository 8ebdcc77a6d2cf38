"""The targets that stand for their families in the tests."""

from flydsl.targets import TARGETS

FAMILIES = list({target.family: arch for arch, target in reversed(TARGETS.items())}.values())[::-1]
