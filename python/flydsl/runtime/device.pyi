# For type checkers, which cannot see that `flydsl.compat` answers this import.
from flydsl.compat.device import *  # noqa: F403
