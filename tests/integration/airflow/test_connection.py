"""The client built from the HDFS provider's connection: failover, timeouts and TLS."""

import subprocess
import sys

import pytest

from incommon.config_loader import make_settings
from incommon.errors import Refusal


@pytest.fixture
def create_client(monkeypatch, tmp_path):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    from incommon_airflow.connections import create_hdfs_client

    def create_client(uri, **settings):
        monkeypatch.setenv("AIRFLOW_CONN_UNDER_TEST", uri)
        return create_hdfs_client(make_settings(**{"hdfs_conn_id": "under_test"} | settings))

    return create_client


def test_the_client_has_every_namenode_and_times_out(create_client):
    client = create_client("webhdfs://etl@one.invalid,two.invalid:9870", hdfs_timeout=7)
    assert client.urls == ["http://one.invalid:9870", "http://two.invalid:9870"]
    assert client._timeout == 7
    assert client._session.params["user.name"] == "etl"


@pytest.mark.parametrize(
    ("extra", "scheme", "verify"),
    [
        ("use_ssl=true", "https", True),
        ("use_ssl=True&verify=ca.pem", "https", "ca.pem"),
        ("use_ssl=true&verify=false", "https", False),
        ("use_ssl=False", "http", True),
    ],
)
def test_tls_is_verified_unless_the_connection_says_otherwise(create_client, extra, scheme, verify):
    client = create_client(f"webhdfs://etl@one.invalid:9871?{extra}")
    assert client.urls == [f"{scheme}://one.invalid:9871"]
    assert client._session.verify == verify


def test_without_the_connection_webhdfs_urls_is_used(create_client):
    urls = ["http://one.invalid:9870"]
    assert create_client("", hdfs_conn_id="absent", webhdfs_urls=urls).urls == urls
    with pytest.raises(Refusal, match="no connection absent"):
        create_client("", hdfs_conn_id="absent")


def test_parsing_the_dag_loads_neither_the_provider_nor_the_engines(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    code = "import sys, incommon_airflow.dags.incommon_daily; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert "incommon_airflow.operators" in loaded
    slow_modules = {
        "numba",
        "numpy",
        "duckdb",
        "hdfs",
        "airflow.providers.apache.hdfs.hooks.webhdfs",
    }
    assert not slow_modules & set(loaded)
