"""Build the manual and the reference as a site, in build/docs.

A broken link or anchor, a page that is in no navigation, or a public name with no docstring fails the build.
"""

import argparse
import gc

import flydsl
from common import BUILD, ROOT, TaskError, remove_folder, run_task
from manual import site
from manual.navigation import GROUPS
from manual.parts import PARTS


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    gc.disable()  # it would walk the trees of all pages again and again
    out = BUILD / "docs"
    remove_folder(out)
    if problems := site.build(ROOT, out, f"flydsl {flydsl.__version__}", GROUPS, PARTS):
        raise TaskError("\n".join(["The site has these problems:", *problems]))
    print(f"Open {(out / 'index.html').as_uri()}")


if __name__ == "__main__":
    run_task(main)
