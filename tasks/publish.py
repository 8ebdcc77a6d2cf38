"""Sign the release in dist/, and copy it to a folder channel or upload its conda packages to a server.

    pixi run publish /srv/channel --key ~/.ssh/release
    pixi run publish https://API-SERVER/OWNER --key ~/.ssh/release

A server must speak the Anaconda API. The token is read from ANACONDA_API_KEY.
"""

import argparse
import ipaddress
import json
import os
import shutil
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock

import release
from common import ROOT, TaskError, commit, pixi, return_to_caller, run_task
from release import CondaPackage, Release

TOKEN_VARIABLE = "ANACONDA_API_KEY"
# Clients prefer these to repodata.json, so ones that another indexer left would hide the release.
OTHER_INDEXES = ("repodata.json.*", "current_repodata.json*", "repodata_shards.msgpack.zst")


def refuse_changes(changed: Iterable[str]) -> None:
    if names := ", ".join(changed):
        raise TaskError(
            f"These are already published with other bytes: {names}. Nothing was published. "
            "Raise __version__ in python/flydsl/__init__.py and the version in pyproject.toml, and package again."
        )


def write_whole(source: Path | bytes, target: Path) -> None:
    """Write `target` by rename, so that a reader gets the old file or the new one."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.part")
    try:
        with draft.open("wb") as output:
            if isinstance(source, bytes):
                output.write(source)
            else:
                with source.open("rb") as stream:
                    shutil.copyfileobj(stream, output)
            output.flush()
            os.fsync(output.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


class Folder:
    """A conda channel in a folder, with the wheels and the signed checksums beside it."""

    def __init__(self, path: Path, content: Release) -> None:
        self.path = path
        self.content = content
        self.checksums = path / "releases" / content.version / "SHA256SUMS"
        self.files = {package.place: package.file for package in content.packages}
        self.files |= {f"wheels/{wheel.name}": wheel for wheel in content.wheels}

    def missing(self) -> list[str]:
        """Return the files that are not there yet. Raise if one is there with other bytes."""
        there = [place for place in self.files if (self.path / place).exists()]
        changed = [place for place in there if release.sha256(self.path / place) != release.sha256(self.files[place])]
        if self.checksums.exists() and self.checksums.read_bytes() != self.content.checksums():
            changed.append(self.checksums.name)
        refuse_changes(changed)
        return [place for place in self.files if place not in there]

    def publish(self, checksums: Path, signature: Path) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / ".publish.lock"):
            for place in self.missing():
                write_whole(self.files[place], self.path / place)
            for file in (checksums, signature):
                if not self.checksums.with_name(file.name).exists():
                    write_whole(file, self.checksums.with_name(file.name))
            # noarch comes last, so that `flydsl` appears only when all that it needs has.
            for subdir in dict.fromkeys(package.file.parent.name for package in self.content.packages):
                self._add_to_index(subdir)

    def _add_to_index(self, subdir: str) -> None:
        file = self.path / subdir / "repodata.json"
        empty: dict[str, Any] = {"info": {"subdir": subdir}, "packages": {}, "repodata_version": 1}
        index = json.loads(file.read_bytes()) if file.exists() else empty
        ours = {p.file.name: p.record for p in self.content.packages if p.file.parent.name == subdir}
        index["packages.conda"] = index.get("packages.conda", {}) | ours
        for pattern in OTHER_INDEXES:
            for stale in file.parent.glob(pattern):
                stale.unlink()
        write_whole(json.dumps(index, indent=1, sort_keys=True).encode(), file)


class Server:
    """An owner's channel on a server with the Anaconda API. `pixi upload` sends the files; the server indexes them."""

    def __init__(self, address: str, content: Release) -> None:
        parts = urlsplit(address)
        folder, _, self.owner = parts.path.rstrip("/").rpartition("/")
        if "@" in parts.netloc or parts.query or not self.owner or not parts.hostname:
            raise TaskError(f"A server is written https://API-SERVER/OWNER, and its token goes in {TOKEN_VARIABLE}.")
        if parts.scheme != "https" and not (parts.scheme == "http" and _is_loopback(parts.hostname)):
            raise TaskError(f"The token would travel in the clear to {parts.hostname}. Use an https:// address.")
        self.token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if not (self.token and self.token.isascii() and self.token.isprintable()):
            raise TaskError(f"Set {TOKEN_VARIABLE} to a token, on one line, that may upload for {self.owner}.")
        self.api = f"{parts.scheme}://{parts.netloc}{folder}/"
        self.packages = {package.place: package for package in content.packages}

    def _is_same(self, package: CondaPackage) -> bool | None:
        """Tell whether the server's file has our bytes, or None if it has no such file."""
        record = package.record
        request = urllib.request.Request(
            f"{self.api}dist/{self.owner}/{record['name']}/{record['version']}/{package.place}"
        )
        request.add_unredirected_header("Authorization", f"token {self.token}")
        try:
            with urllib.request.urlopen(request, timeout=60) as response:
                published = json.load(response)
        except urllib.error.HTTPError as error:
            error.close()
            if error.code == 404:
                return None
            raise TaskError(f"{self.api} answered {error.code}. Check the address and {TOKEN_VARIABLE}.") from None
        except (OSError, ValueError) as error:
            raise TaskError(f"{self.api} gave no answer that the Anaconda API would: {error}") from None
        digest = "sha256" if published.get("sha256") else "md5"
        return bool(published.get(digest) == record[digest])

    def missing(self) -> list[str]:
        """Return the files that are not there yet. Raise if one is there with other bytes."""
        same = {place: self._is_same(package) for place, package in self.packages.items()}
        refuse_changes(place for place in same if same[place] is False)
        return [place for place in same if same[place] is None]

    def publish(self, checksums: Path, signature: Path) -> None:
        # The client reads more of these than the token, among them one that overwrites published files.
        env = {name: value for name, value in os.environ.items() if not name.startswith("ANACONDA_")}
        for place in self.missing():
            result = subprocess.run(
                [pixi(), "upload", "anaconda", "--url", self.api, "--owner", self.owner, self.packages[place].file],
                env={**env, TOKEN_VARIABLE: self.token},
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
            if result.returncode:
                reason = result.stderr.replace(self.token, "***")
                raise TaskError(f"{place} was not uploaded. Publish again to go on from it.\n{reason}")
        print(f"The server takes conda packages only. Offer the wheels, {checksums} and {signature.name} elsewhere.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_origin(tree: Path) -> None:
    """Make sure that what was packaged is exactly the commit that is checked out."""
    head, stamp = commit(tree), tree / "dist" / release.COMMIT.name
    if head == "unknown":
        raise TaskError(f"A release is made from a git commit, and git finds none in {tree}.")
    if head.endswith("-dirty"):
        raise TaskError("The tree has changes that are not committed (see `git status`). Commit them, then package.")
    packaged = stamp.read_text(encoding="utf-8") if stamp.exists() else ""
    if packaged.endswith(release.QUICK):
        raise TaskError("dist/ was packaged with --quick, so its packs lack most kernels. Run `pixi run package`.")
    if packaged != head:
        raise TaskError(f"dist/ was not packaged from commit {head[:12]} in a clean tree. Run `pixi run package`.")


def publish(tree: Path, destination: str, key: Path | None, *, dry_run: bool) -> None:
    check_origin(tree)
    content = release.read(tree / "dist")
    channel = Server(destination, content) if "://" in destination else Folder(Path(destination), content)
    missing = channel.missing()
    print(f"flydsl {content.version}: {len(missing)} files are new to {destination}", *missing, sep="\n  ")
    if dry_run:
        print("This was a dry run: nothing was signed or written.")
        return
    if key is None:
        raise TaskError(
            "Give --key the OpenSSH private key that signs SHA256SUMS; docs/contributing/releasing.md makes one."
        )
    checksums = tree / "dist" / "SHA256SUMS"
    checksums.write_bytes(content.checksums())
    try:
        channel.publish(checksums, release.sign(checksums, key))
    except OSError as error:
        raise TaskError(f"{error}. The channel is still usable; publish again to finish.") from None
    print("Published.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("destination", help="a folder, or https://API-SERVER/OWNER")
    parser.add_argument("--key", type=Path, help="the OpenSSH private key that signs SHA256SUMS")
    parser.add_argument("--dry-run", action="store_true", help="make every check, and list what would be published")
    options = parser.parse_args()
    return_to_caller()
    publish(ROOT, options.destination, options.key, dry_run=options.dry_run)


if __name__ == "__main__":
    run_task(main)
