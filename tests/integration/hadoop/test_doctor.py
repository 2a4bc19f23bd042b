"""`incommon doctor`, on a cluster that works and on ones that do not."""

import socket
import subprocess
import sys

import pytest

from incommon.config_loader import make_settings
from incommon.engines.hadoop.doctor import run_diagnostics
from incommon.engines.hadoop.programs import find_streaming_jar
from incommon.errors import Refusal, RetryableError
from incommon.storage.folder import FolderStorage
from incommon.storage.webhdfs import build_client
from tests.support.fixtures.airflow import INCOMMON, Project


def run_doctor(*options):
    result = subprocess.run([INCOMMON, "doctor", *options], capture_output=True, text=True)
    assert "Traceback" not in result.stderr
    return result.returncode, result.stdout + result.stderr


@pytest.fixture
def closed_address():
    """A reserved loopback port on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def test_a_local_root_is_refused(tmp_path):
    status, output = run_doctor("--root", str(tmp_path))
    assert status == 1 and "Set root to an hdfs:// URL" in output


def test_each_missing_prerequisite_is_reported_with_advice(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("HADOOP_HOME", raising=False)
    monkeypatch.delenv("INCOMMON_WEBHDFS_URLS", raising=False)
    monkeypatch.delenv("AIRFLOW_CONN_WEBHDFS_DEFAULT", raising=False)
    status, output = run_doctor("--root", "hdfs://nowhere/incommon")
    assert status == 1
    assert "FAILED   HDFS: Airflow has no connection" in output and "or set webhdfs_urls" in output
    assert "put its bin directory on PATH or set HADOOP_HOME" in output
    assert "skipped  tiny job" in output


def test_a_rename_that_is_not_refused_fails(monkeypatch, tmp_path):
    class NestingStorage(FolderStorage):
        def rename(self, source, target):
            super().rename(source, f"{target}/nested")

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("HADOOP_HOME", raising=False)
    settings, output = make_settings(root="hdfs:///root", archive="hdfs:///nodes.tar.gz"), []
    with pytest.raises(RetryableError, match="not ready: rename"):
        run_diagnostics(settings, lambda: NestingStorage(tmp_path), output.append)
    assert "was not refused" in output[1]


@pytest.mark.parametrize("home", [None, "usr/lib/hadoop"])
def test_the_streaming_jar_of_bigtops_packages_is_found(home, monkeypatch, tmp_path):
    script = tmp_path / "usr/bin/hadoop"
    jar = tmp_path / "usr/lib/hadoop-mapreduce/hadoop-streaming.jar"
    for file in (script, jar):
        file.parent.mkdir(parents=True)
        file.touch(0o755)
    monkeypatch.setenv("PATH", str(script.parent))
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path / home) if home else "")
    assert find_streaming_jar(None) == jar


def test_a_missing_streaming_jar_is_refused(tmp_path):
    with pytest.raises(Refusal, match=r"absent\.jar, which is not a file"):
        find_streaming_jar(str(tmp_path / "absent.jar"))


@pytest.mark.cluster
def test_a_working_cluster_passes_as_the_connections_login(
    hadoop_environment, yarn_cluster, monkeypatch
):
    monkeypatch.setenv("HADOOP_CLIENT_OPTS", "-XX:+UseG1GC -verbose:gc")
    admin = build_client(tuple(yarn_cluster.webhdfs_urls.values()), make_settings())
    admin.makedirs("/etl", permission="750")
    admin.set_owner("/etl", owner="etl")
    staging = "/tmp/hadoop-yarn/staging"
    for directory in ("/tmp", "/tmp/hadoop-yarn", staging, f"{staging}/history"):
        admin.set_permission(directory, "1777")
    yarn_cluster.run_command(
        "hadoop", "fs", "-cp", hadoop_environment["INCOMMON_ARCHIVE"], "/etl/a.tgz"
    )
    admin.set_owner("/etl/a.tgz", owner="etl")
    hosts = hadoop_environment["AIRFLOW_CONN_WEBHDFS_DEFAULT"].partition("@")[2]
    monkeypatch.setenv("AIRFLOW_CONN_WEBHDFS_DEFAULT", f"webhdfs://etl@{hosts}")

    status, output = run_doctor("--root", "hdfs://local/etl", "--archive", "hdfs://local/etl/a.tgz")

    assert status == 0, output
    assert output.count("ok       ") == 6 and "tiny job: Python 3." in output and "as etl" in output
    assert "hadoop client: Hadoop 3." in output
    assert f" at {sys.base_prefix}/bin/python3" in output
    assert len(yarn_cluster.list_applications(user="etl")) == 1


@pytest.mark.long
def test_a_connection_in_airflows_database_is_used(closed_address, tmp_path):
    project = Project(tmp_path).configure(root="hdfs://cluster/root", hdfs_timeout=1)
    uri = f"webhdfs://etl@{closed_address}"
    project.run_command("airflow", "connections", "add", "stored", "--conn-uri", uri)
    output = project.run_command("doctor", "--hdfs-conn-id", "stored", status=1).stdout
    assert f"FAILED   HDFS: HDFS does not answer (http://{closed_address}" in output


@pytest.mark.cluster
@pytest.mark.long
def test_a_python_that_does_not_match_is_reported(hadoop_environment, other_python):
    status, output = run_doctor("--node-python", other_python.interpreter)
    assert status == 1
    assert "FAILED   tiny job: the archive is for Python 3." in output
    assert f"is Python {other_python.version}" in output and "incommon pack --interpreter" in output


@pytest.mark.cluster
@pytest.mark.long
def test_a_resourcemanager_that_is_down_is_reported(hadoop_environment, closed_address):
    status, output = run_doctor("--jobconf", f"yarn.resourcemanager.address={closed_address}")
    assert status == 1
    assert "Connection refused" in output and "Check that YARN is up" in output
