"""`s3://` as the input and output of commands and calls, and as the DAG's inbox."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyarrow import parquet

import incommon
from incommon.cli.main import main
from incommon.errors import Refusal, RetryableError
from incommon.storage.s3 import S3Prefix
from tests.support.fixtures.airflow import Project
from tests.support.fixtures.s3 import run_breaking_proxy, s3_prefix, s3_server  # noqa: F401

# ruff: noqa: F811 (the fixtures)


def encode_parquet(**columns):
    parquet.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


def list_owners(data, **settings):
    return incommon.relations(data, **settings)["owners"].to_pylist()


@pytest.mark.long
def test_a_listing_of_over_1000_keys_is_read_whole(s3_server, s3_prefix):
    file_system, owners = s3_server.connect(), [f"owner{n:04d}" for n in range(1100)]

    def upload_line(owner):
        with file_system.open_output_stream(f"{s3_prefix}/{owner}.log") as stream:
            stream.write(f"{owner} a b\n".encode())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(upload_line, [*owners, "_SUCCESS", "_temporary/hidden"]))
    assert list_owners(f"s3://{s3_prefix}/", layout="sets") == [owners]


def test_partitioned_parquet_is_filtered_and_written_back(s3_server, s3_prefix):
    for day in ("01", "02"):
        content = encode_parquet(user=[f"ann{day}"] * 2, app=["a", "b"])
        s3_server.upload(f"{s3_prefix}/in put/dt=2015-08-{day}/part-0.parquet", content)
    s3_server.upload(f"{s3_prefix}/rows.tsv.bad_lines", b"of an earlier run")
    arguments = [f"s3://{s3_prefix}/in put", "--columns", "user,app", "--where", "dt=2015-08-02"]
    assert main(["relations", *arguments, "-o", f"s3://{s3_prefix}/rows.tsv"]) == 0
    assert s3_server.download(f"{s3_prefix}/rows.tsv") == b"a\tb\tann02\n"
    assert [entry.path for entry in S3Prefix.connect(f"s3://{s3_prefix}").list("")] == [
        "in put",
        "rows.tsv",
    ]


def test_a_failed_command_leaves_the_earlier_output(s3_server, s3_prefix):
    s3_server.upload(f"{s3_prefix}/log", b"ann a b\nbob \0\n")
    s3_server.upload(f"{s3_prefix}/rows", b"earlier")
    for output, message in (("rows", "line 2"), ("log", "is an input")):
        with pytest.raises(Refusal, match=message):
            incommon.relations(f"s3://{s3_prefix}/log", output=f"s3://{s3_prefix}/{output}")
    assert s3_server.download(f"{s3_prefix}/rows") == b"earlier"


@pytest.mark.parametrize(
    ("path", "message"),
    [("absent", "no such object or prefix"), ("", "Delta Lake"), ("dt=1", "Delta Lake")],
)
def test_an_unreadable_prefix_is_refused_with_its_cause(s3_server, s3_prefix, path, message):
    for key in ("_delta_log/0.json", "dt=1/part-0.log"):
        s3_server.upload(f"{s3_prefix}/{key}", b"ann a b\n")
    with pytest.raises(Refusal, match=message):
        incommon.relations(f"s3://{s3_prefix}/{path}")


def test_a_denied_read_is_a_permission_error(s3_server, s3_prefix, monkeypatch):
    s3_server.upload(f"{s3_prefix}/log", b"ann a b\n")
    for name, value in s3_server.get_environment("lister").items():
        monkeypatch.setenv(name, value)
    with pytest.raises(PermissionError, match=f"s3://{s3_prefix}.*permission denied"):
        incommon.relations(f"s3://{s3_prefix}")


@pytest.mark.parametrize("extension", ["log", "parquet"])
@pytest.mark.parametrize("break_count", [1, 1000])
def test_a_broken_connection_never_shortens_the_input(
    s3_server, s3_prefix, monkeypatch, extension, break_count
):
    owners = sorted(f"{hash((n, 1)):x}" for n in range(20_000))
    content = "".join(f"{owner} a\n{owner} b\n" for owner in owners).encode()
    if extension == "parquet":
        content = encode_parquet(owner=owners * 2, item=["a"] * len(owners) + ["b"] * len(owners))
    s3_server.upload(key := f"{s3_prefix}/input.{extension}", content)
    with run_breaking_proxy(s3_server.port, 100_000, break_count) as (port, remaining_breaks):
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        if break_count == 1:
            assert list_owners(f"s3://{key}", columns=(1, 2)) == [owners]
        else:
            with pytest.raises(ConnectionError, match=key):
                list_owners(f"s3://{key}", columns=(1, 2))
    assert remaining_breaks[0] < break_count


def test_an_object_that_is_replaced_while_it_is_read_fails(s3_server, s3_prefix):
    s3_server.upload(f"{s3_prefix}/log", b"ann a b\n")
    with (
        pytest.raises(RetryableError, match="changed while"),
        S3Prefix.connect(f"s3://{s3_prefix}").open("log"),
    ):
        s3_server.upload(f"{s3_prefix}/log", b"ann a b c\n")


def test_the_dag_reads_an_export_through_an_airflow_connection(
    s3_server, s3_prefix, tmp_path, monkeypatch
):
    for day in ("01", "02"):
        content = encode_parquet(
            page=[f"p{day}"] * 3, picture=["a", "b", "c"], event=["see", "see", "skip"]
        )
        s3_server.upload(f"{s3_prefix}/events/dt=2015-08-{day}/part-0.parquet", content)
    project = Project(tmp_path)
    options = ["--columns", "page,picture", "--where", "event=see", "--algorithm", "relations"]
    command = project.run_command("init", f"s3://{s3_prefix}/events", *options).stdout
    assert command == "incommon run 2015-08-02\n"

    extra = {"endpoint_url": f"http://127.0.0.1:{s3_server.port}"}
    connection = {"conn_type": "aws", "login": "admin", "password": "nimda", "extra": extra}
    project.variables = s3_server.get_environment("lister") | {
        "AIRFLOW_CONN_AWS_DEFAULT": json.dumps(connection)
    }
    project.run_command(*command.split()[1:], "--quiet-period", 0)
    assert project.read_rows("events_relations", "20150802") == ["a\tb\tp02"]
