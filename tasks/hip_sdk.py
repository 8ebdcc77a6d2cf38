"""Install the pinned HIP of this platform, and test the runtime against that real library."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import tomllib

from common import ENVS, TaskError, install_environment, return_to_caller, run, run_task
from release import sha256

SDK = tomllib.loads((ENVS / "hip-sdk.toml").read_text(encoding="utf-8"))
SIGNER = "Advanced Micro Devices"
SHOW_SIGNATURE = (
    "$s = Get-AuthenticodeSignature -LiteralPath $env:FLYDSL_INSTALLER;"
    "if ($s.Status -eq 'Valid') { $s.SignerCertificate.GetNameInfo('SimpleName', $false) }"
)


def sdk_library() -> Path:
    return Path(os.environ["PROGRAMFILES"], SDK["library"])


def installer_name() -> str:
    is_desktop = sys.platform != "win32" or sys.getwindowsversion().product_type == 1
    return str(SDK["installer"]["desktop" if is_desktop else "server"])


def fetch_installer(source: str, scratch: Path) -> Path:
    """Return the installer from a folder, or download it from below an https address."""
    name = installer_name()
    if "://" not in source:
        if not Path(source, name).is_file():
            raise TaskError(f"{source} has no {name}. Download HIP SDK {SDK['version']} into it:\n{SDK['page']}")
        return Path(source, name).absolute()
    if not source.startswith("https://"):
        raise TaskError("The installer's source must be a folder or an https:// address.")
    try:
        with (
            urllib.request.urlopen(f"{source.rstrip('/')}/{name}", timeout=120) as response,
            (scratch / name).open("wb") as file,
        ):
            shutil.copyfileobj(response, file)
    except OSError as error:
        raise TaskError(f"{name} could not be downloaded: {error}") from None
    return scratch / name


def check_signature(installer: Path) -> None:
    # PowerShell 7 leaves a module path behind with which Windows PowerShell cannot load its own modules.
    env = {name: value for name, value in os.environ.items() if name.upper() != "PSMODULEPATH"}
    command = ["powershell", "-NoProfile", "-NonInteractive", "-Command", SHOW_SIGNATURE]
    env["FLYDSL_INSTALLER"] = str(installer)
    signer = subprocess.run(command, env=env, capture_output=True, errors="replace", check=False).stdout.strip()
    if not signer.startswith(SIGNER):
        raise TaskError(f"{installer} has no valid signature of {SIGNER}, so it was not run. Download it again.")


def install(source: str) -> None:
    if sys.platform != "win32":
        raise TaskError("The HIP SDK is for Windows. On Linux, `pixi run test-hip` installs HIP by itself.")
    with tempfile.TemporaryDirectory() as folder:
        installer, log = fetch_installer(source, Path(folder)), Path(folder, "install.log")
        check_signature(installer)
        print(f"{sha256(installer)}  {installer.name}", flush=True)
        try:
            status = subprocess.run([installer, "-install", "-log", log], check=False).returncode
        except OSError as error:
            raise TaskError(f"The installer did not start: {error}. Run this task as administrator.") from None
        if not sdk_library().is_file():
            said = log.read_text(encoding="utf-8", errors="replace") if log.exists() else "It wrote no log."
            raise TaskError(f"The installer ended with status {status}, and left no {sdk_library()}.\n{said}")
    print(f"HIP SDK {SDK['version']} is installed.")


def check() -> None:
    if sys.platform == "win32":
        library = sdk_library()
        if not library.is_file():
            raise TaskError(f"{library} is missing. Install it with `pixi run install-hip FOLDER`.")
    else:
        library = install_environment("hip") / "lib" / "libamdhip64.so.6"
    env = {**os.environ, "FLYDSL_TEST_REAL_HIP": str(library)}
    run(sys.executable, "-m", "pytest", "-q", "tests/workspace/test_real_hip.py", env=env)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("check", help="load the library, and resolve every function that the runtime calls")
    installing = actions.add_parser("install", help="install AMD's HIP SDK on Windows, as administrator")
    installing.add_argument("source", help="the folder, or its https address, that has AMD's installer")
    options = parser.parse_args()
    if options.action == "check":
        check()
    else:
        return_to_caller()
        install(options.source)


if __name__ == "__main__":
    run_task(main)
