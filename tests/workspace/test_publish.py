"""Publishing never harms a channel, never shows the token, and gives users a signature that the docs can check."""

import asyncio
import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

import publish
import release
from common import ROOT, TaskError, commit, find_pixi
from support import anaconda

rattler = pytest.importorskip("rattler", reason="py-rattler does not load under Wine 8", exc_type=ImportError)
pytestmark = pytest.mark.skipif(
    not (shutil.which("git") and shutil.which("ssh-keygen")), reason="publishing needs git and ssh-keygen"
)
needs_pixi = pytest.mark.skipif(find_pixi() is None, reason="uploading needs pixi: run this through `pixi run test`")

TOKEN = "not-a-real-token-0123"
PACKAGES = [
    ("linux-64", "libflydsl", "linux_0", []),
    ("win-64", "libflydsl", "win_0", []),
    ("noarch", "flydsl-core", "py_0", ["libflydsl"]),
    ("noarch", "flydsl", "0", ["flydsl-core"]),
]


def stored_zstd(data):
    """Return a Zstandard frame of one uncompressed block."""
    return b"\x28\xb5\x2f\xfd\x00\x38" + (len(data) << 3 | 1).to_bytes(3, "little") + data


def write_package(file, members):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, value in members.items():
            member, data = tarfile.TarInfo(name), json.dumps(value).encode()
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    file.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(file, "w") as package:
        package.writestr(zipfile.ZipInfo("metadata.json"), '{"conda_pkg_format_version": 2}')
        package.writestr(zipfile.ZipInfo(f"pkg-{file.stem}.tar.zst"), stored_zstd(bytes(1024)))
        package.writestr(zipfile.ZipInfo(f"info-{file.stem}.tar.zst"), stored_zstd(archive.getvalue()))


def package(tree, version="0.5.0", summary="the first build"):
    """Fill dist/ as `pixi run package` does, with small packages."""
    dist = tree / "dist"
    shutil.rmtree(dist, ignore_errors=True)
    for subdir, name, build, needs in PACKAGES:
        record = {"name": name, "version": version, "build": build, "build_number": 0, "subdir": subdir}
        record["depends"] = [f"{other} =={version}" for other in needs]
        members = {"info/index.json": record, "info/about.json": {"summary": summary}}
        write_package(dist / "channel" / subdir / f"{name}-{version}-{build}.conda", members)
    asyncio.run(rattler.index.index_fs(dist / "channel", write_shards=False))
    (dist / "wheels").mkdir()
    (dist / "wheels" / f"flydsl-{version}-py3-none-win_amd64.whl").write_bytes(b"a wheel")
    (dist / "commit").write_text(commit(tree), encoding="utf-8")


def git(tree, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], cwd=tree, check=True, capture_output=True)


def make_key(file):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", file], check=True)
    return file


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".lock")
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def installable(channel):
    """Return the version of flydsl that a solver takes from the channel on both platforms, if its files are whole."""
    versions = set()
    for platform in ("linux-64", "win-64"):
        records = asyncio.run(rattler.solve([channel.as_uri()], ["flydsl"], platforms=[platform, "noarch"]))
        assert len(records) == 3
        for record in records:
            assert release.sha256(channel / record.subdir / record.file_name) == record.sha256.hex()
            versions.add(str(record.version))
    (version,) = versions
    return version


@pytest.fixture
def tree(tmp_path):
    tree = tmp_path / "tree"
    tree.mkdir()
    (tree / ".gitignore").write_text("dist/\n", encoding="utf-8")
    git(tree, "init")
    git(tree, "add", ".")
    git(tree, "commit", "-m", "Start")
    package(tree)
    return tree


@pytest.fixture
def key(tmp_path):
    return make_key(tmp_path / "key")


@pytest.fixture
def channel(tmp_path):
    return tmp_path / "a channel"


@pytest.fixture
def send(tree, key):
    return lambda destination, dry_run=False: publish.publish(tree, str(destination), key, dry_run=dry_run)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("ANACONDA_API_KEY", TOKEN)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with anaconda.serve(TOKEN) as server:
        yield server


def test_a_second_release_joins_the_first(tree, send, channel):
    send(channel)
    assert installable(channel) == "0.5.0"
    first = {name: data for name, data in contents(channel).items() if "repodata" not in name}
    shutil.copy(tree / "dist/channel/noarch/repodata.json.zst", channel / "noarch")  # as another indexer leaves
    package(tree, "0.5.1")
    send(channel)
    assert installable(channel) == "0.5.1"
    assert first.items() <= contents(channel).items()
    assert len(json.loads((channel / "noarch/repodata.json").read_bytes())["packages.conda"]) == 4
    assert not list(channel.glob("*/*.zst"))


def test_publishing_again_changes_nothing(send, channel):
    send(channel)
    before = contents(channel)
    send(channel)
    assert contents(channel) == before


def test_a_dry_run_lists_the_files_and_writes_nothing(tree, send, channel, capsys):
    before = contents(tree / "dist")
    send(channel, dry_run=True)
    assert "win-64/libflydsl-0.5.0-win_0.conda" in capsys.readouterr().out
    assert not channel.exists()
    assert contents(tree / "dist") == before


@pytest.mark.parametrize("dry_run", [False, True])
def test_other_bytes_under_a_published_name_are_refused(tree, send, channel, dry_run):
    send(channel)
    before = contents(channel)
    package(tree, summary="another build")
    with pytest.raises(TaskError, match=r"other bytes: linux-64/libflydsl-0\.5\.0.*Raise __version__"):
        send(channel, dry_run)
    assert contents(channel) == before


@pytest.mark.parametrize("name", [".gitignore", "new.py"])
def test_a_dirty_tree_is_refused_and_so_is_what_was_packaged_in_it(tree, send, channel, name):
    with (tree / name).open("a", encoding="utf-8") as file:
        file.write("# a change\n")
    with pytest.raises(TaskError, match="not committed"):
        send(channel)
    package(tree)
    git(tree, "stash", "--include-untracked")
    with pytest.raises(TaskError, match="not packaged from commit"):
        send(channel)
    assert not channel.exists()


def test_packages_of_an_older_commit_are_refused(tree, send, channel):
    git(tree, "commit", "--allow-empty", "-m", "Go on")
    with pytest.raises(TaskError, match="not packaged from commit"):
        send(channel)


def test_packs_with_few_kernels_are_refused(tree, send, channel):
    (tree / "dist/commit").write_text(commit(tree) + release.QUICK, encoding="utf-8")
    with pytest.raises(TaskError, match="lack most kernels"):
        send(channel)


def test_a_package_that_changed_after_indexing_is_refused(tree, send, channel):
    (tree / "dist/channel/noarch/flydsl-0.5.0-0.conda").write_bytes(b"damaged")
    with pytest.raises(TaskError, match="not the file that was packaged"):
        send(channel)


def test_nothing_is_published_without_a_signature(tree, send, channel, key):
    with pytest.raises(TaskError, match="Give --key"):
        publish.publish(tree, str(channel), None, dry_run=False)
    key.write_text("not a key", encoding="utf-8")
    with pytest.raises(TaskError, match="could not sign"):
        send(channel)
    assert not channel.exists()


def test_the_channel_is_usable_wherever_publishing_is_interrupted(tree, send, channel, monkeypatch):
    send(channel)
    package(tree, "0.5.1")
    seen = []

    def look(_):  # called when a draft is full, just before it takes its name
        seen.append(installable(channel))
        if len(seen) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(publish.os, "fsync", look)
    with pytest.raises(KeyboardInterrupt):
        send(channel)
    send(channel)
    assert seen == ["0.5.0"] * 11  # four packages, a wheel, the signed checksums, three indexes, and one twice
    assert installable(channel) == "0.5.1"
    assert not list(channel.rglob("*.part"))


@pytest.mark.skipif(sys.platform != "linux", reason="runs the commands that the docs give for Linux")
@pytest.mark.parametrize("damage", [None, "package", "wheel", "package and checksum", "signer"])
def test_the_documented_check_passes_only_what_was_signed(send, channel, key, tmp_path, damage):
    send(channel)
    downloads = tmp_path / "downloads"
    downloads.mkdir()
    for file in (*channel.glob("*/*.conda"), *channel.glob("wheels/*"), *channel.glob("releases/0.5.0/*")):
        shutil.copy(file, downloads)
    trusted = make_key(tmp_path / "other") if damage == "signer" else key
    (downloads / "allowed_signers").write_bytes(b"flydsl " + trusted.with_suffix(".pub").read_bytes())
    if damage in ("package", "wheel", "package and checksum"):
        file = next(downloads.glob("*.whl" if damage == "wheel" else "*.conda"))
        old, data = release.sha256(file), file.read_bytes()
        file.write_bytes(bytes([data[0] ^ 1]) + data[1:])
        if damage == "package and checksum":
            sums = downloads / "SHA256SUMS"
            sums.write_bytes(sums.read_bytes().replace(old.encode(), release.sha256(file).encode()))
    (commands,) = re.findall(
        r"```sh\n(ssh-keygen -Y verify.*?)```", (ROOT / "docs/install.md").read_text("utf-8"), re.DOTALL
    )
    result = subprocess.run(["sh", "-c", commands], cwd=downloads, capture_output=True, text=True, check=False)
    assert (result.returncode == 0) == (damage is None), result.stdout + result.stderr
    assert damage or result.stdout.count(": OK") == 5


@needs_pixi
def test_a_server_gets_each_package_once_with_flydsl_last(tree, send, server, capfd):
    send(f"{server.api}/owner", dry_run=True)
    assert server.writes == 0
    send(f"{server.api}/owner")
    sent = {f"owner/{name}/0.5.0/{subdir}/{name}-0.5.0-{build}.conda" for subdir, name, build, _ in PACKAGES}
    assert set(server.files) == sent
    assert list(server.files)[-1].startswith("owner/flydsl/")
    for place, data in server.files.items():
        assert data == (tree / "dist/channel" / place.split("/", 3)[3]).read_bytes()
    writes = server.writes
    send(f"{server.api}/owner")
    package(tree, summary="another build")
    with pytest.raises(TaskError, match="already published with other bytes"):
        send(f"{server.api}/owner")
    assert server.writes == writes
    assert TOKEN not in "".join(capfd.readouterr())


@needs_pixi
def test_a_failed_upload_hides_the_token_and_can_be_resumed(send, server, capfd):
    server.refused_name = "flydsl-core"
    with pytest.raises(TaskError, match=r"(?s)flydsl-core-0\.5\.0-py_0\.conda was not uploaded.*\*\*\*") as failure:
        send(f"{server.api}/owner")
    assert TOKEN not in str(failure.value) + "".join(capfd.readouterr())
    assert len(server.files) == 2
    server.refused_name = None
    send(f"{server.api}/owner")
    assert len(server.files) == 4


@pytest.mark.parametrize(("token", "message"), [("wrong", "answered 401"), ("", "Set ANACONDA"), ("a\nb", "one line")])
def test_a_bad_token_is_reported(send, server, monkeypatch, token, message):
    monkeypatch.setenv("ANACONDA_API_KEY", token)
    with pytest.raises(TaskError, match=message):
        send(f"{server.api}/owner")
    assert server.writes == 0


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("http://channel.invalid/owner", "in the clear"),
        ("https://me:secret@127.0.0.1/owner", "its token goes in"),
        ("https://127.0.0.1", "API-SERVER/OWNER"),
    ],
)
def test_a_bad_address_is_refused_before_any_request(tree, address, message):
    with pytest.raises(TaskError, match=message) as failure:
        publish.Server(address, release.read(tree / "dist"))  # only parses: no connection is made here
    assert "secret" not in str(failure.value)
