"""Copy the packs of one family's targets into the prefix. A target that has none fails the build."""

import json
import os
import shutil
from pathlib import Path

SOURCE = Path(os.environ["SRC_DIR"])
FOLDER = Path(
    os.environ["PREFIX"], "site-packages/flydsl/kernels/_packs"
)  # where a noarch package keeps Python's files

FOLDER.mkdir(parents=True)
for arch in json.loads((SOURCE / "packs.json").read_bytes())[os.environ["PKG_NAME"]]["archs"]:
    shutil.copy(SOURCE / f"{arch}.flypack", FOLDER)
