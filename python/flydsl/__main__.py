"""`python -m flydsl`."""

import sys

from flydsl.cli import main

if __name__ == "__main__":
    sys.exit(main())
