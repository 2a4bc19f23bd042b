"""Lineage and metrics, with the real OpenLineage provider and a StatsD listener on loopback."""

import json
import socket
import threading
from contextlib import contextmanager

import pytest

from incommon_airflow.observability import split_dataset_url
from tests.support.fixtures.airflow import Project

JOB = "picture_relations"
AIRFLOW_CONFIG = """
[openlineage]
transport = {transport}
[metrics]
statsd_on = True
statsd_host = 127.0.0.1
statsd_port = {port}
"""


@contextmanager
def listen_for_statsd():
    """Yield the port, and the list to which each received packet is appended."""
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        packets = []
        thread = threading.Thread(
            target=lambda: packets.extend(iter(lambda: server.recv(4096), b""))
        )
        thread.start()
        try:
            yield server.getsockname()[1], packets
        finally:
            server.sendto(b"", server.getsockname())
            thread.join()


def test_publishing_emits_lineage_and_gauges(tmp_path):
    project = Project(tmp_path).configure(jobs=[JOB], pic_log="pic/YYYYMMDD")
    (directory := project.inbox / "pic/20150801").mkdir(parents=True)
    (directory / "part-0").write_text("p1 a b c\n")
    (directory / "part-1").write_text("p2 a b\n")
    event_file = tmp_path / "events.jsonl"
    transport = json.dumps({"type": "file", "log_file_path": str(event_file), "append": True})
    with listen_for_statsd() as (port, packets):
        project.extend_airflow_config(AIRFLOW_CONFIG.format(transport=transport, port=port))
        project.run_command("run", "20150801")

    assert project.read_rows(JOB, "20150801") == ["a\tb\tp1,p2", "a\tc\tp1", "b\tc\tp1"]
    output_directory = project.root / JOB / "meta/20150801"
    size = sum(part.stat().st_size for part in output_directory.glob("part-*"))
    events = map(json.loads, event_file.read_text().splitlines())
    (event,) = (event for event in events if event["inputs"] or event["outputs"])
    assert event["eventType"] == "COMPLETE"
    assert event["job"]["name"] == f"incommon_daily.{JOB}.backup_and_publish"
    inputs = [(dataset["namespace"], dataset["name"]) for dataset in event["inputs"]]
    assert inputs == [("file", f"{directory}/part-0"), ("file", f"{directory}/part-1")]
    (output,) = event["outputs"]
    assert (output["namespace"], output["name"]) == ("file", str(output_directory))
    assert [(field["name"], field["type"]) for field in output["facets"]["schema"]["fields"]] == [
        ("picture_a", "string"),
        ("picture_b", "string"),
        ("owners", "array<string>"),
    ]
    statistics = output["outputFacets"]["outputStatistics"]
    assert (statistics["rowCount"], statistics["size"]) == (3, size)

    prefix = f"airflow.incommon.incommon_daily.{JOB}."
    gauges = {"lines": 2, "bad_lines": 0, "owners": 2, "items": 3, "links": 5, "rows": 3}
    gauges |= {"output_bytes": size, "flagged_checks": 0}
    assert {text for text in map(bytes.decode, packets) if text.startswith(prefix)} == {
        f"{prefix}{name}:{value}|g" for name, value in gauges.items()
    }


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("/data/a#1?.log", ("file", "/data/a#1?.log")),
        ("hdfs://namenode:8020/user/etl/out", ("hdfs://namenode:8020", "/user/etl/out")),
        ("s3://bucket/dt=1/part-0", ("s3://bucket", "dt=1/part-0")),
    ],
)
def test_datasets_follow_the_naming_convention(url, expected):
    assert split_dataset_url(url) == expected
