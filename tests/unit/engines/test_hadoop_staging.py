"""The staging job has the same outcome as the local engine, refusals included.

The job's tasks run in this process. integration/hadoop/test_staging.py runs them on YARN.
"""

import gzip
import hashlib
import io

import pytest

from incommon.catalog.paths import TRUE_PAIRS_FILE
from incommon.config_loader import make_settings
from incommon.engines.base import EngineTuning
from incommon.errors import Refusal, RetryableError
from incommon.jobs import Job
from incommon.pipeline.staging import stage_files, stage_window
from incommon.pipeline.steps import run_checks, run_steps
from incommon.storage.folder import FolderStorage
from tests.support import oracles
from tests.support.algorithms import format_set_lines, parse_rows
from tests.support.event_tables import WRITERS, group_links, make_events
from tests.support.hadoop.staging import (
    APP_JOBS,
    LINES,
    LOG,
    EngineComparison,
    InProcessJobRunner,
    encode_events,
)
from tests.unit.formats.readers.test_tables import NAMED_COLUMNS, PARQUET, TABLE_FORMATS

SPLIT_BYTES = 8192
EXPECTED_SETS = {owner: sorted(items) for owner, items in oracles.merge_lines(LINES).items()}


@pytest.fixture
def engines(tmp_path):
    tuning = EngineTuning(partition_size=2000, min_staging_job_bytes=1, max_split_bytes=SPLIT_BYTES)
    settings = make_settings(root=str(tmp_path / "hadoop"), reducers=3)
    inbox = FolderStorage(tmp_path / "inbox")
    return EngineComparison(tmp_path, inbox, settings, tuning, InProcessJobRunner())


def write_list(directory, name, text):
    (directory / name).write_text(text)
    return {name: str(directory / name)}


def test_one_staging_job_gives_each_job_its_own_filtered_sets(engines, tmp_path):
    id_lists = write_list(tmp_path, "ignore_owners", "u1\nu2\n")
    id_lists |= write_list(tmp_path, "ignore_items", "app:1\n")
    similar, nearest, _ = engines.stage_files(
        {"log": LOG}, APP_JOBS, **id_lists, nearest_users_min_items=10
    )
    assert similar.sets == {
        owner: [item for item in items if item != "app:1"]
        for owner, items in EXPECTED_SETS.items()
        if owner not in ("u1", "u2")
    }
    assert nearest.counters["small_owners"] > similar.counters["small_owners"] == 0
    assert engines.get_input_files()[0].splits == -(-len(LOG) // SPLIT_BYTES) > 3
    assert len(engines.get_staged_sets().files) in (6, 9, 12)


def test_max_item_share_takes_a_second_pass_for_only_the_jobs_that_set_it(engines, tmp_path):
    id_list = write_list(tmp_path, "ignore_owners", "u1\n")
    similar, nearest = engines.stage_files(
        {"log": LOG}, APP_JOBS[:2], **id_list, similar_users_max_item_share="0.1"
    )
    retained = {owner: items for owner, items in EXPECTED_SETS.items() if owner != "u1"}
    assert nearest.sets == retained
    removed = set().union(*retained.values()) - set().union(*similar.sets.values())
    assert len(removed) == similar.counters["frequent_items"] > 0
    assert similar.sets == {o: [i for i in s if i not in removed] for o, s in retained.items()}
    for name in ("log_owners", "log_links", "ignored_owners"):
        assert similar.counters[name] == nearest.counters[name] > 0


def test_an_id_list_is_ambiguous_only_if_no_partition_has_the_entry(engines, tmp_path):
    """Every partition has the item `Fox`, and only one has the item that is listed."""
    options = write_list(tmp_path, "ignore_items", "Fox, The\n") | NAMED_COLUMNS
    table = "user,app\n" + "".join(f"u{n},Fox\n" for n in range(2000))
    [staged] = engines.stage_files({"table": table + 'u7,"Fox, The"\n'}, **options)
    assert staged.sets["u7"] == ["Fox"]
    assert "line 1: ambiguous entry" in engines.stage_files({"table": table}, **options)
    assert not engines.run.storage.stat(engines.run.output_directory)


def test_smaller_containers_get_smaller_files(engines):
    engines.set_tuning(partition_size=20_000)
    file_counts = []
    for memory_mb in (8192, 2048, 1024):
        engines.stage_files({"log": LOG}, task_memory_mb=memory_mb, reducers=1)
        file_counts.append(len(engines.get_staged_sets().files))
    assert file_counts[0] == file_counts[1] == 1 < file_counts[2]


def test_the_true_pairs_match_a_sample_against_all_owners(engines):
    engines.set_tuning(probe_sample_bytes=len(LOG) // 3)
    engines.stage_files({"log": LOG}, threshold="0.5")
    rows = parse_rows(engines.run.storage.read(f"{engines.run.work_directory}/{TRUE_PAIRS_FILE}"))
    pairs = [row.split("\t")[:2] for row in rows]
    scores = oracles.compute_jaccard_scores(oracles.merge_lines(LINES))
    assert len(pairs) > 50 and all(2 * scores[min(pair), max(pair)] >= 1 for pair in pairs)
    run_steps(engines.run)
    assert {check.status for check in run_checks(engines.run)} == {"passed"}


@pytest.mark.parametrize("table_format", TABLE_FORMATS)
def test_each_table_format(engines, table_format):
    data, options = TABLE_FORMATS[table_format]
    data = data.encode() if isinstance(data, str) else data
    engines.set_tuning(max_split_bytes=len(data) * 2 // 5)
    [staged] = engines.stage_files({"table": data}, **options, reducers=1)
    assert staged.counters["links"] == 6


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("\ufeff".encode() + LOG.replace(b"\n", b"\r\n").rstrip(), {}),
        (b"a title\n% note\n# note\n" + LOG + b"# note\n\n", {"skip_lines": 1}),
        (b"user apps\n" + LOG + b"user apps\n" + LOG, {"header": True}),
        (LOG.decode().encode("gbk"), {"encoding": "gbk"}),
    ],
    ids=["Windows", "title", "headers", "GBK"],
)
def test_text_is_split(engines, data, options):
    [staged] = engines.stage_files({"log": data}, **options)
    assert staged.sets == EXPECTED_SETS
    assert engines.get_input_files()[0].splits > 3


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (gzip.compress(LOG, 0), {}),
        (LOG.decode().encode("utf-16"), {"encoding": "utf-16"}),
        (LOG.replace(b"\n", b"\r"), {}),
        (LOG, {"layout": "baskets"}),
        (
            "user,app,note\n" + "".join(f'u{n},a,"x\ny,z,\n{n},w,"\n' for n in range(2000)),
            NAMED_COLUMNS,
        ),
        (LOG + b"hub" + b" app" * 3000 + b"\n" + LOG, {}),
    ],
    ids=["gzip", "UTF-16", "CR only", "numbered lines", "split inside quotes", "long line"],
)
def test_an_unsplittable_file_is_read_whole(engines, data, options):
    engines.set_tuning(max_split_line_bytes=10_000)
    assert engines.stage_files({"1": data, "2": data}, **options)[0].counters["links"] >= 2000
    digest = hashlib.sha256(engines.inbox.read("1")).hexdigest()
    assert [(file.sha256, file.splits) for file in engines.get_input_files()] == [(digest, 0)] * 2


@pytest.mark.parametrize("format_name", ["Parquet", "ORC"])
def test_a_columnar_file_is_split_by_row_group(engines, format_name):
    data = encode_events(format_name, 4000, 200)
    options = {"columns": "user,app", "where": "number>=1500", "max_bad_lines": 9}
    [staged] = engines.stage_files({"events": data}, **options)
    expected = {"lines": 2497, "filtered_rows": 1500, "bad_lines": 3}
    assert expected.items() <= staged.counters.items()
    assert engines.job_runner.mapper_count > 2
    [file] = engines.get_input_files()
    assert (file.name, file.sha256) == ("events", hashlib.sha256(data).hexdigest())


def test_where_selects_rows_and_partitions(engines):
    events = make_events()
    files = {f"kind=app/{n}": WRITERS[n](events) for n in ("csv", "json", "parquet", "orc")}
    files["kind=web/csv"] = files["kind=app/csv"].replace(b",a1", b",page1")
    [staged] = engines.stage_files(
        files, app_columns="user,app", app_where="kind=app,event=install"
    )
    selected = [row for row in events if row["event"] == "install"]
    assert staged.sets == group_links(selected)
    assert staged.counters["filtered_rows"] == 4 * (len(events) - len(selected))
    message = engines.stage_files(files, app_columns="user,app", app_where="event=instal")
    assert "event: null, 'a|b', 'install', 'update', 'view'" in message


def test_small_files_share_a_mapper_and_keep_their_order(engines):
    files = {f"{n:03}": format_set_lines(LINES[n : n + 2]) for n in range(0, 200, 2)}
    files |= {"101": LOG, "x": ""}
    engines.stage_files(files)
    assert [file.name for file in engines.get_input_files()] == sorted(files)
    assert engines.job_runner.mapper_count < 15


def corrupt_lines(*line_numbers):
    lines = LOG.split(b"\n")
    for number in line_numbers:
        lines[number - 1] += b" \0" if number % 2 else b" " + b"x" * 5000
    return b"\n".join(lines)


def test_bad_lines_are_numbered_within_their_file(engines, tmp_path):
    files = {
        "a": corrupt_lines(7, 300),
        "b": gzip.compress(corrupt_lines(9)),
        "c": corrupt_lines(555),
    }
    [staged] = engines.stage_files(files, max_bad_lines=4)
    assert [row.split(b"\t")[1] for row in staged.bad_lines.splitlines()] == b"7 300 9 555".split()
    files = {"a": corrupt_lines(300), "c": corrupt_lines(2, 556)}
    assert "c, line 556: " in engines.stage_files(files, max_bad_lines=2)
    assert "app_max_bad_lines" in engines.stage_files(files)
    assert "u299" not in engines.stage_files(files, **write_list(tmp_path, "ignore_owners", "u299"))


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        ("".join(f"u{n % 9},a{n},5\n" for n in range(3000)), {}, "app_columns = "),
        (gzip.compress(LOG)[:-50], {}, "truncated"),
        (PARQUET[:-20], NAMED_COLUMNS, "truncated"),
        ("# nothing\n" * 3000, {}, "every line was skipped: 3,000 comment lines"),
        ("\n" * 30_000, {}, "is empty"),
        ("".join(f"u{n}\n" for n in range(5000)), {}, "5,000 owners, but no links"),
        (LOG, {"max_rows": 10}, "max_rows"),
    ],
    ids=["ambiguous", "gzip", "Parquet", "comments", "empty", "no links", "limit"],
)
def test_refusals(engines, data, options, expected):
    assert expected in engines.stage_files({"log": data}, **options)


def test_a_file_that_changes_during_the_job_is_retryable(engines):
    def append_and_run(*arguments):
        engines.inbox.write("log", [LOG + b"late a b\n"])
        return InProcessJobRunner()(*arguments)

    engines.job_runner = append_and_run
    with pytest.raises(RetryableError, match="changed while"):
        engines.stage_files({"log": LOG})


@pytest.mark.parametrize("download", [LOG[:100], b"[gc] Using G1\n" + LOG[:5000], b"\xff"], ids=len)
def test_a_download_of_the_wrong_size_is_not_parsed(engines, download):
    engines.job_runner.download_files = lambda _: io.BytesIO(download)
    with pytest.raises(OSError, match=f"downloaded {len(download):,} bytes instead of 5,000"):
        engines.stage_files({"log": LOG[:5000]})


def test_many_items_are_estimated_closely(engines):
    engines.set_tuning(item_sketch_size=4096, partition_size=10**6, max_split_bytes=1 << 17)
    [run] = engines.create_runs([Job.NEAREST_USERS])
    paths = engines.write_files({"log": "".join(f"u{n} a{n} a{n + 1} b\n" for n in range(20_000))})
    stage_files([run], engines.inbox, paths, engines.create_hadoop_engine(run))
    item_count = run.load_staged_manifest().counters["items"]
    assert item_count == pytest.approx(20_002, rel=0.05) and item_count != 20_002


@pytest.mark.parametrize("snapshot_index", [0, 1])
def test_a_window_is_staged_and_its_corrupt_snapshot_is_named(engines, snapshot_index):
    assert engines.stage_two_days(LOG)[0].sets == EXPECTED_SETS
    run, root = engines.run, engines.run.storage
    snapshot = [i.path for i in root.list("logs/app") if i.name[0].isdigit()][snapshot_index]
    root.write(part := f"{snapshot}/_sets/part-00001", [b"x" * root.stat(part).size])
    with pytest.raises(Refusal, match=f"Delete {root.get_url(snapshot)} "):
        stage_window([run], engines.window, engines.create_hadoop_engine(run))
