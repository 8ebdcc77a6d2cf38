"""Upstream's import path for `flydsl.compat.device`. Many kernels use it, so it is a file that type checkers find."""

import sys

from flydsl.compat import device
from flydsl.compat.device import *  # noqa: F403

sys.modules[__name__] = device
