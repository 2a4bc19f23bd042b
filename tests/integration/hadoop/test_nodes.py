"""The real jobs on nodes that differ from this machine, or that lose a container."""

import contextlib
import dataclasses
import os
import platform
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import psutil
import pytest

from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import Manifest
from incommon.config_loader import load_settings
from incommon.engines.hadoop.pack import PYTHON_VERSIONS, download_interpreter
from incommon.errors import Refusal
from incommon.jobs import Job
from incommon.pipeline import steps
from incommon.pipeline.staging import stage_files
from incommon.storage.connect import open_storage
from incommon.storage.folder import FolderStorage
from tests.support.configuration import override_settings
from tests.support.fixtures.airflow import INCOMMON, wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.long]

# Neighbours share 9 of 11 items.
LOG = "".join(f"用户{n} {' '.join(f'i{n + k}' for k in range(10))}\n" for n in range(2000))


@pytest.fixture
def run_job(hadoop_environment, tmp_path):
    """Returns a function that runs a job on YARN and compares its rows with the local engine's."""
    inbox = FolderStorage(tmp_path / "inbox")
    inbox.write("log", [LOG.encode()])

    def compute_rows(run):
        stage_files([run], inbox, ["log"])
        steps.run_steps(run)
        parts = [
            part for part in run.storage.list(run.output_directory) if part.name.startswith("part-")
        ]
        return sorted(b"".join(run.storage.read(part.path) for part in parts).splitlines())

    def run_job(job, **options):
        settings = load_settings(options)
        run = JobRun(settings, open_storage(settings.root, settings), job, date(2015, 8, 1), "test")
        local = override_settings(settings, root=str(tmp_path / "local"))
        expected = compute_rows(
            dataclasses.replace(run, settings=local, storage=open_storage(local.root, local))
        )
        assert len(expected) > 1000
        assert compute_rows(run) == expected
        return run

    return run_job


def pack_archive(directory, *options):
    subprocess.run([INCOMMON, "pack", *options], cwd=directory, check=True)
    return str(directory / "incommon-nodes.tar.gz")


def read_container_logs(cluster, run):
    """Return the stderr of a finished run's tasks, once YARN has aggregated it."""

    def read_logs(application):
        command = ["yarn", "logs", "-applicationId", application, "-log_files", "stderr"]
        output = subprocess.run(command, capture_output=True, text=True).stdout
        return output if "End of LogType:stderr" in output else None

    applications = Manifest.load(run.storage, run.output_directory).applications.values()
    assert applications
    return "".join(wait_until(lambda id=id: read_logs(id), "the logs") for id in applications)


def test_a_python_of_another_version_without_packages_runs_every_job_without_compiling(
    run_job, yarn_cluster, other_python, tmp_path
):
    venv = tmp_path / "venv"
    subprocess.run([other_python.interpreter, "-m", "venv", "--without-pip", venv], check=True)
    python = str(venv / "bin/python")
    assert subprocess.run([python, "-c", "import numpy"], capture_output=True).returncode
    archive = pack_archive(tmp_path, "--python", python)
    # Another test's tasks must not have left their kernels in the node's cache.
    cache, cache_log, wrapper = tmp_path / "cache", tmp_path / "seen", tmp_path / "wrapper"
    empty_cache = [f"mapreduce.{task}.env=XDG_CACHE_HOME={cache}" for task in ("map", "reduce")]
    record = f'echo "$3 $XDG_CACHE_HOME" >>{cache_log}'
    wrapper.write_text(f'#!/bin/sh\necho a banner on stdout\n{record}\nexec {python} "$@"')
    wrapper.chmod(0o755)

    for job in Job:
        run = run_job(
            job, archive=archive, node_python=str(wrapper), reducers=2, jobconf=empty_cache
        )
        assert "Compiling" not in read_container_logs(yarn_cluster, run)
    assert set(cache_log.read_text().splitlines()) == {f"--mapper {cache}", f"--reducer {cache}"}
    assert not [file for file in cache.rglob("*") if file.is_file()]


@pytest.mark.parametrize("version", PYTHON_VERSIONS)
def test_pack_downloads_an_interpreter_for_the_nodes(run_job, tmp_path, version):
    archive = pack_archive(tmp_path, "--interpreter", "--python", version)
    run_job(Job.PICTURE_RELATIONS, archive=archive)
    doctor = subprocess.check_output([INCOMMON, "doctor", "--archive", archive], text=True)
    assert f"Python {version}" in doctor and "/interpreter/bin/python3" in doctor


def test_pack_includes_a_local_interpreter(hadoop_environment, tmp_path):
    prefix = tmp_path / "python"
    download_interpreter(prefix, PYTHON_VERSIONS[0], platform.machine())
    archive = pack_archive(tmp_path, "--interpreter", prefix)
    shutil.rmtree(prefix)
    doctor = subprocess.check_output([INCOMMON, "doctor", "--archive", archive], text=True)
    assert "/interpreter/bin/python3" in doctor


def test_a_python_that_the_node_lacks_is_reported(run_job):
    with pytest.raises(
        Refusal, match=r"has no /no/such/python\. Set node_python.*pack --interpreter"
    ):
        run_job(Job.PICTURE_RELATIONS, node_python="/no/such/python")


@pytest.mark.parametrize("role", ["--mapper", "--reducer"])
def test_a_job_survives_a_killed_container(role, run_job, yarn_cluster, caplog):
    nodemanager = yarn_cluster.daemons["nodemanager"].find_process()

    def kill_container():
        for process in nodemanager.children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
                if role in process.cmdline():
                    # YARN gives each container a process group of its own.
                    assert os.getpgid(process.pid) != os.getpgid(nodemanager.pid)
                    os.killpg(os.getpgid(process.pid), signal.SIGKILL)
                    return True
        return False

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(run_job, Job.PICTURE_RELATIONS, reducers=3)
        wait_until(lambda: future.done() or kill_container(), "a task to start")
        run = future.result()

    assert f"_{role[2]}_0000" in caplog.text and "failed" in caplog.text
    rows = b"".join(
        run.storage.read(f"{run.output_directory}/part-{n:05d}") for n in range(3)
    ).count(b"\n")
    assert Manifest.load(run.storage, run.output_directory).counters["rows"] == rows
