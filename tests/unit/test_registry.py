"""A new algorithm takes one package and one entry in the registry."""

import io
import json
from datetime import date
from pathlib import Path

import numpy as np
import pytest

from incommon import registry
from incommon.catalog.job_run import JobRun
from incommon.cli.main import main
from incommon.config_loader import load_settings
from incommon.errors import Refusal
from incommon.sets.batches import Batch, IdColumn
from incommon.storage.folder import FolderStorage
from mr_jobs.adapter import StandaloneJob
from tests.support import set_sizes
from tests.support.algorithms import parse_rows
from tests.support.pipeline import run_day

CONFIG = """
quiet_period = 0

[input.orders]
log = "orders_YYYYMMDD"
owner_label = "customer"

[job.baskets]
algorithm = "set_sizes"
input = "orders"
min_set_size = 2
"""


class SetSizes(StandaloneJob):
    algorithm = set_sizes.ALGORITHM


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "ALGORITHMS", [*registry.ALGORITHMS, set_sizes.ALGORITHM])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "incommon.toml").write_text(CONFIG)
    inbox = FolderStorage(tmp_path / "inbox")
    inbox.write("orders_20150801", [b"ann a b c\nbob a\ncat b c\n"])
    inbox.write("orders_20150802", [b"ann a b c\nbob a d\ncat b c d\n"])


def publish_day(day):
    settings = load_settings()
    root, inbox = (FolderStorage(Path(path)) for path in (settings.root, settings.inbox))
    run_day([JobRun(settings, root, "baskets", date(2015, 8, day), f"run {day}")], inbox)


def test_its_job_is_checked_published_shown_and_compared(tmp_path, capsys):
    publish_day(1)
    publish_day(2)
    directory = tmp_path / "warehouse/baskets/meta/20150801"
    assert parse_rows((directory / "part-00000").read_bytes()) == ["ann\t3", "cat\t2"]
    checks = json.loads((directory / "_manifest.json").read_text())["checks"]
    assert {"name": "recomputed", "status": "passed"}.items() <= checks[-1].items()

    for arguments, expected in (
        (["show", "cat"], "Customer cat on 2015-08-02\nIts set has 3 elements.\n"),
        (["diff", "2015-08-02"], "+\tbob\t2\n~\tcat\t3\n"),
        (["hive"], "`baskets` (\n    `customer` STRING,\n    `size` BIGINT\n)"),
    ):
        assert main(arguments) == 0
        assert expected in capsys.readouterr().out


def test_its_sql_holds_back_wrong_rows(monkeypatch):
    def make_batches(_self, sets, _plan):
        return [lambda: Batch.from_columns(IdColumn(sets.owners, owners), sizes, rows=1)]

    owners, sizes = np.array([0], np.int32), np.array([7])
    monkeypatch.setattr(set_sizes.SizeComputation, "make_batches", make_batches)
    with pytest.raises(Refusal, match="ann has 3 items, not 7"):
        publish_day(1)


def test_it_runs_as_a_mapreduce_job():
    job = SetSizes(["-q", "--no-conf", "--reducers=2", "--min-set-size=2", "inbox/orders_20150801"])
    job.sandbox(stdout=io.BytesIO()).execute()
    assert parse_rows(job.stdout.getvalue()) == ["ann\t3", "cat\t2"]
