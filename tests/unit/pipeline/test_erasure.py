"""After an erasure each version equals a run that never had the ids, and no file holds them."""

from contextlib import suppress
from itertools import count
from shutil import copytree

import pytest

from incommon.catalog import attempts
from incommon.catalog.job_run import JobRun
from incommon.catalog.versions import list_versions
from incommon.cli.main import main
from incommon.config_loader import load_settings, make_settings
from incommon.errors import Refusal
from incommon.formats.staged_sets import StagedSets
from incommon.jobs import Job
from incommon.pipeline.erasure.eraser import Eraser
from incommon.pipeline.erasure.redaction import IdRedactor
from incommon.pipeline.publish import publish_output
from tests.support import oracles
from tests.support.algorithms import format_set_lines, generate_set_lines
from tests.support.catalog import FaultInjector, SimulatedCrash, intercept_writes
from tests.support.configuration import get_job, override_settings, read_stored_rows
from tests.support.pipeline import PICTURES, USERS, Pipeline, find_files_containing, to_date

ERASED = ("gone-0", "gone-张三")


def generate_lines(seed, job):
    """The erased owners copy another owner's set. With `items_are_owners` they are items too."""
    lines = generate_set_lines(30, seed)
    largest = max((items for _, items in lines), key=len)
    lines += [(owner, [*largest, "only-theirs"]) for owner in ERASED]
    if get_job(job).input.items_are_owners:
        lines += [("lister", [*ERASED, *largest[:3]]), ("short", [ERASED[0], largest[0]])]
    return lines


def remove_erased(lines):
    return [(o, [i for i in items if i not in ERASED]) for o, items in lines if o not in ERASED]


def publish_history(pipeline, transform=list, **options):
    """Day 1 gets a live version, a backup and a replaced one."""
    for day, seed in ((1, 1), (1, 2), (1, 3), (2, 4)):
        pipeline.write_logs(
            day, text=format_set_lines(transform(generate_lines(seed, pipeline.job)))
        )
        pipeline.execute(pipeline.create_run(day, **options))


def read_versions(pipeline):
    return [
        (
            sorted(read_stored_rows(pipeline.root, v.directory)),
            dict(StagedSets(pipeline.root, v.directory)),
        )
        for day in (1, 2)
        for v in list_versions(pipeline.root, pipeline.job, to_date(day))
    ]


@pytest.mark.parametrize(
    ("job", "options"),
    [
        *(
            pytest.param(
                job, {"min_items": 2}, marks=[] if get_job(job).is_default else pytest.mark.long
            )
            for job in Job
        ),
        (USERS, {"top_k": 1, "method": "minhash", "output_format": "parquet", "window_days": 1}),
    ],
)
def test_every_version_equals_a_run_without_the_ids(tmp_path, job, options):
    pipeline, reference = (
        Pipeline(tmp_path / name, make_settings(root=str(tmp_path / name / "root")), job)
        for name in ("erased", "reference")
    )
    publish_history(pipeline, **options)
    publish_history(reference, remove_erased, **options)
    assert read_versions(pipeline) != read_versions(reference)
    version_ids = [version.id for version in list_versions(pipeline.root, job, to_date(1))]

    pipeline.erase(*ERASED)
    assert read_versions(pipeline) == read_versions(reference)
    assert [version.id for version in list_versions(pipeline.root, job, to_date(1))] == version_ids
    assert pipeline.list_stale_days() == []

    # The inbox still has them.
    for variant in (pipeline, reference):
        variant.roll_back(1)
        variant.run(1, **options)
        variant.run(2, **options)
    assert read_versions(pipeline)[0] == read_versions(reference)[0]
    for text in ("gone-", "only-theirs"):
        assert not find_files_containing(pipeline.root.root, text)


@pytest.mark.parametrize(
    ("erased_id", "expected_sets"),
    [
        ("eve-1", {"ann-1": ["a", "c"], "bob": ["a", "c"], "cat": [], "dan": ["d", "e"]}),
        (
            "ann-1",
            {"bob": ["a", "b", "c"], "cat": ["b", "f"], "dan": ["d", "e"], "eve-1": ["a", "d"]},
        ),
    ],
    ids=["an item is restored", "an owner passes min_items again"],
)
def test_max_item_share_is_evaluated_again(pipeline, erased_id, expected_sets):
    lines = "ann-1 a b c x\nbob a b c x\ncat b f x\ndan d e\neve-1 a d\nhidden d\n"
    (pipeline.directory / "items").write_text("x")
    options = pipeline.write_ignore_list("hidden") | {"max_item_share": 0.5, "min_items": 2}
    pipeline.configure(ignore_items=str(pipeline.directory / "items"), **options)
    pipeline.write_logs(1, text=lines)
    pipeline.run(1, window_days=1)
    assert pipeline.read_rows(f"{USERS}/meta/20150801") == []

    pipeline.erase(erased_id)
    directory = f"{USERS}/meta/20150801"
    assert dict(StagedSets(pipeline.root, directory)) == expected_sets
    scores = oracles.compute_jaccard_scores({o: set(s) for o, s in expected_sets.items() if s})
    assert pipeline.read_rows(directory) == oracles.make_similar_rows(scores, 0.7)
    assert pipeline.load_manifest(1).counters["small_owners"] == (erased_id == "eve-1")
    pipeline.erase("bob")  # The rewritten version has its unfiltered sets too.
    assert dict(StagedSets(pipeline.root, directory)) == pipeline.stage_sets(1, window_days=1)
    for text in (erased_id, "bob", "hidden"):
        assert not find_files_containing(pipeline.root.root, text)


def test_only_what_holds_an_id_is_rewritten(pipeline):
    pipeline.configure(window_days=1)
    pipeline.write_logs(1, text="ann 17 b\nbob 17 b\n")
    pipeline.write_logs(2, text="ann 17 b\n17 17 b\n")
    pipeline.run(1)
    pipeline.run(2)
    assert [step.path for step in pipeline.erase("17")] == [f"{USERS}/meta/20150802"]
    assert pipeline.stage_sets(2) == {"ann": ["17", "b"]}


def test_every_owner_can_be_erased(pipeline):
    pipeline.write_logs(1, text="ann a\nbob a\n")
    pipeline.run(1)
    pipeline.erase("ann", "bob")
    assert pipeline.read_rows(f"{USERS}/meta/20150801") == []


def test_the_id_is_removed_from_skipped_lines_attempts_and_work_directories(pipeline):
    pipeline.write_logs(1, text="ann a\nbob a\ngone-0 \0\nother \0\n")
    pipeline.run(1, max_bad_lines=2)
    pipeline.write_logs(2, text="gone-0 a\nbob a\n")
    unpublished = pipeline.compute_output(pipeline.create_run(2))
    attempts.record_attempts([unpublished], "stage", "refused", r"line 3: 'x\tgone-0 \x00'")

    pipeline.erase("gone-0")
    assert not find_files_containing(pipeline.root.root, "gone-0")
    assert find_files_containing(pipeline.root.root, "other")
    pipeline.run(1, max_bad_lines=2)
    assert not find_files_containing(pipeline.root.root, "gone-0")


def test_a_run_that_was_staged_before_the_erasure_cannot_publish(pipeline):
    pipeline.write_logs(1, text="gone-0 a\nbob a\n")
    run = pipeline.compute_output(pipeline.create_run(1))
    saved = copytree(pipeline.root.root / run.work_directory, pipeline.directory / "saved")
    pipeline.erase("gone-0")
    copytree(
        saved, pipeline.root.root / run.work_directory
    )  # as a task that was running writes it again
    with pytest.raises(Refusal, match="ids were erased after this run staged"):
        publish_output(run)
    assert not find_files_containing(pipeline.root.root, "gone-0")


@pytest.mark.parametrize("kind", ["before", pytest.param("after", marks=pytest.mark.long)])
def test_an_erasure_resumes_after_a_crash_at_any_step(tmp_path, kind):
    original = Pipeline(tmp_path, make_settings(root=str(tmp_path / "original")), PICTURES)
    original.write_logs(1, text="gone-0 a b\np a b gone-0\n")
    original.run(1)
    for step_number in count():
        root = copytree(original.root.root, tmp_path / str(step_number))
        pipeline = Pipeline(tmp_path, make_settings(root=str(root)), PICTURES)
        storage, fault = pipeline.root, FaultInjector(kind, step_number)
        pipeline.root = intercept_writes(storage, fault)
        with suppress(SimulatedCrash):
            pipeline.erase("gone-0")
        pipeline.root = storage
        assert list(pipeline.get_states()) == [1]

        pipeline.erase("gone-0")
        assert pipeline.read_rows(f"{PICTURES}/meta/20150801") == ["a\tb\tp"]
        assert pipeline.list_snapshot_days() == [1]
        assert not find_files_containing(root, "gone-0")
        if not fault.has_fired:
            break
    assert step_number > 30


def test_no_rollback_runs_during_an_erasure(pipeline):
    for text in ("ann a\nbob a\n", "ann a\nbob b\n"):
        pipeline.write_logs(1, text=text)
        pipeline.run(1)
    Eraser(pipeline.settings, pipeline.root, "app", frozenset(ERASED)).begin()
    pipeline.erase("u1")
    with pytest.raises(Refusal, match="erasure of 2 ids from the input app has not finished"):
        pipeline.roll_back(1)
    pipeline.erase(*ERASED)
    assert pipeline.roll_back(1) == [USERS]


def test_the_command_lists_first_and_asks_for_the_input(pipeline, capsys, monkeypatch):
    monkeypatch.chdir(pipeline.directory)
    monkeypatch.setenv("AIRFLOW_HOME", str(pipeline.directory / "none"))
    for pipeline.job in (USERS, PICTURES):
        pipeline.write_logs(1, text=f"17 a b\n{pipeline.job}-owner a b\n")
        pipeline.run(1)

    def run_erase(*arguments):
        status = main(["erase", "--root", pipeline.settings.root, *arguments])
        return status, "".join(capsys.readouterr())

    assert run_erase("17") == (
        1,
        "incommon: several inputs hold '17': give --input app or --input pic\n",
    )
    assert "no input holds 'nobody'" in run_erase("nobody", "--yes")[1]
    status, output = run_erase(f"{USERS}-owner")
    assert status == 0
    assert f"rewrite {pipeline.root.get_url(f'{USERS}/meta/20150801')}\n" in output
    assert f"Not reached: the inbox, {pipeline.directory / 'inbox'}" in output
    assert pipeline.read_rows(f"{USERS}/meta/20150801")

    assert run_erase("17", "--input", "app", "--yes")[0] == 0
    assert not pipeline.read_rows(f"{USERS}/meta/20150801")
    assert pipeline.read_rows(f"{PICTURES}/meta/20150801") == [f"a\tb\t17,{PICTURES}-owner"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ann, anna, joann and 'ann'", "[erased], anna, joann and '[erased]'"),
        (r"'bob\tann\x01ann'", r"'bob\t[erased]\x01[erased]'"),
        (r'"\u5f20\u4e09" 张三 a.b axb', '"[erased]" [erased] [erased] axb'),
        ("(-) -", "([erased]) [erased]"),
    ],
)
def test_only_whole_ids_are_masked(text, expected):
    assert IdRedactor(["ann", "张三", "a.b", "-"]).redact(text) == expected


@pytest.mark.cluster
@pytest.mark.long
def test_correction_and_erasure_on_hadoop(hadoop_environment, tmp_path):
    """Every staging, union and rewrite runs as a Hadoop job."""
    pipeline = Pipeline(tmp_path, override_settings(load_settings(), staging_job_mb=1), PICTURES)
    padding = "".join(f"owner-{n} item-{n:x} {hash((n, 1)):x}\n" for n in range(60_000))
    for day, text in ((1, "p a b\n"), (2, "gone-0 a b\n"), (1, "q a b gone-0\n")):
        pipeline.write_logs(day, text=padding + text)
        pipeline.run(day)
    assert pipeline.rebuild_stale_days() == [2]
    pipeline.erase("gone-0")
    assert pipeline.stage_sets(2)["q"] == ["a", "b"]
    rows = [
        [row for row in pipeline.read_rows(version.directory) if row.startswith("a\t")]
        for day in (1, 2)
        for version in list_versions(pipeline.root, PICTURES, to_date(day))
    ]
    assert rows == [["a\tb\tq"], ["a\tb\tp"]] * 2
    for snapshot_id in pipeline.store.list_ids()[to_date(2)]:
        assert not pipeline.store.get_sets(snapshot_id).find_ids(["gone-0"], True)


def test_an_unpublished_run_is_erased_after_its_job_has_moved_to_another_input(pipeline):
    def declare_job(input_name):
        tables = {"job": {"copies": {"algorithm": "similar", "input": input_name}}}
        return make_settings(root=pipeline.settings.root, quiet_period=0, **tables)

    pipeline.write_logs(1, text=f"{ERASED[0]} a b\nann a b\n")
    pipeline.inbox.write("t_pic_20150802.log", [b"bob a b\ncat a b\n"])
    pipeline.stage_input(JobRun(declare_job("app"), pipeline.root, "copies", to_date(1), "first"))
    pipeline.settings = declare_job("pic")
    run = pipeline.stage_input(
        JobRun(pipeline.settings, pipeline.root, "copies", to_date(2), "second")
    )
    assert find_files_containing(pipeline.root.root, ERASED[0])

    pipeline.erase(ERASED[0])

    assert not find_files_containing(pipeline.root.root, ERASED[0])
    assert run.load_staged_manifest()
