"""Building the nodes' archive, and uploading it."""

import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from incommon.config_loader import make_settings
from incommon.engines.hadoop import archive, pack
from incommon.engines.hadoop.archive import ARCHIVE_DIRECTORY, ensure_archive_uploaded
from incommon.errors import Refusal, RetryableError
from incommon.storage.folder import FolderStorage
from tests.support.fixtures.airflow import INCOMMON

NOBODY = 65534
ELF_MACHINES = {"x86_64": 0x3E, "aarch64": 0xB7}


def test_an_archive_is_uploaded_once_for_each_content(tmp_path):
    storage, file = FolderStorage(tmp_path / "root"), tmp_path / "nodes.tar.gz"
    settings = make_settings(archive=str(file))
    file.write_bytes(os.urandom(5 << 20))
    with ThreadPoolExecutor(4) as executor:
        [first] = set(executor.map(lambda _: ensure_archive_uploaded(settings, storage), range(4)))
    [stored] = storage.list(ARCHIVE_DIRECTORY)
    assert Path(first).read_bytes() == file.read_bytes()

    assert ensure_archive_uploaded(settings, storage) == first
    assert storage.list(ARCHIVE_DIRECTORY) == [stored]
    file.write_bytes(b"other")
    assert ensure_archive_uploaded(settings, storage) != first


def test_the_default_archive_is_built_again_only_when_the_jobs_change(tmp_path, monkeypatch):
    sources = shutil.copytree(pack.SOURCE_PACKAGES["mr_jobs"], tmp_path / "mr_jobs")
    builds = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setitem(pack.SOURCE_PACKAGES, "mr_jobs", sources)
    monkeypatch.setattr(
        pack, "build_archive", lambda file, _: builds.append(file.write_text("built"))
    )

    for root in ("one", "one", "another"):
        ensure_archive_uploaded(make_settings(), FolderStorage(tmp_path / root))
    assert len(builds) == 1

    for edit in range(6):
        (sources / "new.py").write_text(f"EDIT = {edit}")
        ensure_archive_uploaded(make_settings(), FolderStorage(tmp_path / "one"))
    assert len(builds) == 7
    assert len(list(tmp_path.glob("cache/incommon/*.tar.gz"))) == archive.MAX_CACHED_ARCHIVES + 1


def test_a_missing_archive_is_refused(tmp_path):
    with pytest.raises(Refusal, match="incommon pack builds one"):
        ensure_archive_uploaded(
            make_settings(archive=str(tmp_path / "absent")), FolderStorage(tmp_path)
        )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--python", "3.8"], "the jobs need Python 3.14 or 3.15, not 3.8"),
        (["--python", "/no/such/python"], "neither a version"),
        (["--output", "nodes.zip"], "must be a .tar.gz file"),
        (["--interpreter", "."], "is not a complete Python"),
        (["--interpreter", ".", "--python", "3.15"], "cannot be combined"),
    ],
)
def test_pack_refuses_what_it_cannot_build(options, expected, tmp_path):
    result = subprocess.run(
        [INCOMMON, "pack", *options], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 1 and expected in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_failed_interpreter_download_names_the_alternative(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(RetryableError, match=r"hadoop extra.*--interpreter PATH"):
        pack.build_archive(tmp_path / "nodes.tar.gz", pack.resolve_platform(), download_python=True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.long
def test_packing_for_another_processor_includes_its_machine_code(tmp_path):
    [other] = ELF_MACHINES.keys() - {platform.machine()}
    subprocess.run([INCOMMON, "pack", "--platform", other], cwd=tmp_path, check=True)
    with tarfile.open(tmp_path / "incommon-nodes.tar.gz") as tar:
        headers = [tar.extractfile(file).read(20) for file in tar if file.name.endswith(".so")]
        names = tar.getnames()
    assert {header[18] for header in headers} == {ELF_MACHINES[other]}
    assert any(name.endswith(".pyc") and "mr_jobs" in name for name in names)
    assert any("jit/compiled/" in name for name in names)


@pytest.fixture
def shared_directory():
    """A directory that another user can enter, unlike pytest's."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.mark.long
def test_a_user_who_cannot_write_to_the_archive_compiles_nothing(shared_directory):
    other_user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    file, extracted = shared_directory / "nodes.tar.gz", shared_directory / "env"
    subprocess.run([INCOMMON, "pack", "--interpreter", "--output", file], check=True)
    extracted.mkdir()
    subprocess.run(["tar", "-xf", file, "-C", extracted], check=True)

    def run_job(name, *arguments):
        """As in a container: no home, and only the temporary directory to write to."""
        working_directory = Path(tempfile.mkdtemp(dir=shared_directory))
        working_directory.chmod(0o777)
        variables = {"PATH": os.defpath, "HOME": "/proc", "TMPDIR": working_directory}
        result = subprocess.run(
            [extracted / "python", "-m", f"mr_jobs.{name}", "-r", "inline", *arguments],
            input="甲 a b c d\n乙 a b c d e\n",
            cwd=working_directory,
            env=variables,
            capture_output=True,
            text=True,
            **other_user,
        )
        assert result.returncode == 0 and "乙" in result.stdout, result.stderr
        return result.stderr

    subprocess.run(["chmod", "-R", "a-w", extracted], check=True)
    assert "Compiling" not in run_job("picture_relations")
    for method in ("minhash", "exact", "estimate"):
        assert "Compiling" not in run_job("similar_users", "--method", method, "--threshold", "0.3")

    subprocess.run(["chmod", "-R", "u+w", extracted], check=True)
    shutil.rmtree(extracted / "packages/incommon/jit/compiled")
    assert "Compiling" in run_job("picture_relations")
