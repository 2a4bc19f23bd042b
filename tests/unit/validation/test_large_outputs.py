"""Above the size limit, the checks read a sample and report that."""

from incommon.catalog.manifest import Manifest
from tests.support.configuration import read_stored_rows
from tests.support.manual_outputs import (
    SMALL_LIMITS,
    assert_checks_pass,
    generate_clustered_sets,
    get_check_failures,
    get_statuses,
    read_rows,
    run_checks,
    write_relations_output,
    write_rows,
    write_similar_output,
)


def sample_lines(run):
    rows = read_stored_rows(run.storage, run.output_directory)
    batches = rows.sample_batches(window_count=4, window_bytes=100)
    return b"".join(batch.data for batch in batches).decode().split("\n")[:-1]


def test_the_details_report_that_a_sample_was_read(root_settings):
    details = assert_checks_pass(
        write_relations_output(root_settings, generate_clustered_sets()), **SMALL_LIMITS
    )
    assert all("a sample of" in details[name] for name in ("shape", "pairs", "ids"))
    assert "equal to the job's counter" in details["count"]


def test_rows_are_counted_unless_they_must_be_copied(settings):
    run = write_similar_output(settings, generate_clustered_sets(60))
    with run.record_step("miscount") as manifest:
        manifest.counters["rows"] += 1
    assert "count" in get_check_failures(run, **SMALL_LIMITS)
    assert (
        "too large"
        in assert_checks_pass(
            write_similar_output(settings, generate_clustered_sets(60), engine="hadoop"),
            **SMALL_LIMITS,
        )["count"]
    )


def test_rows_too_long_to_sample_are_flagged(settings):
    run = write_relations_output(settings, {f"owner{n}": set("abc") for n in range(100)})
    statuses = get_statuses(run, max_window_bytes=400, **SMALL_LIMITS)
    assert statuses["shape"] == "flagged"
    assert statuses.keys().isdisjoint({"pairs", "ids", "recomputed"})


def test_a_sample_has_distinct_whole_rows(settings):
    run = write_relations_output(settings, generate_clustered_sets())
    rows = ["\t".join(row) for row in read_rows(run)]

    sample = sample_lines(run)
    assert 4 <= len(set(sample)) == len(sample) < len(rows) / 10
    assert set(sample) < set(rows)


def test_a_window_grows_to_hold_a_long_row(settings):
    run = write_relations_output(settings, {f"owner{n}": set("abcdefgh") for n in range(100)})
    assert len(sample_lines(run)) >= 4


def test_rows_longer_than_the_gap_between_windows_are_sampled_once(settings):
    run = write_relations_output(settings, {f"owner{n}": set("abc") for n in range(100)})
    sample = sample_lines(run)
    assert 2 <= len(set(sample)) == len(sample)


def test_an_error_in_every_row_is_found_in_the_sample(settings):
    run = write_similar_output(settings, generate_clustered_sets(60))
    write_rows(run, [["0.123456", a, b] for _, a, b in read_rows(run)])
    assert get_check_failures(run, **SMALL_LIMITS).keys() == {"recomputed"}


def test_a_truncation_outside_the_sample_fails_the_totals(settings):
    run = write_relations_output(settings, generate_clustered_sets())
    part = f"{run.output_directory}/part-00002"
    run.storage.write(part, [run.storage.read(part)[:-1]])
    assert get_check_failures(run, **SMALL_LIMITS).keys() == {"totals", "count"}


def test_local_recall_covers_every_row(settings):
    run = write_similar_output(settings, generate_clustered_sets(60))
    assert_checks_pass(run, **SMALL_LIMITS)
    write_rows(run, read_rows(run)[:-1])
    assert get_check_failures(run, **SMALL_LIMITS).keys() == {"recall"}


def test_on_hadoop_recall_reads_only_the_first_whole_partitions(root_settings):
    run = write_similar_output(root_settings, generate_clustered_sets(60), engine="hadoop")
    rows = read_rows(run)

    assert "in a sample of" in assert_checks_pass(run, **SMALL_LIMITS)["recall"]
    recall = Manifest.load(run.storage, run.output_directory).recall
    assert 20 < recall["found"] == recall["expected"] < len(rows) * 0.6
    write_rows(run, rows[1:])
    assert get_check_failures(run, **SMALL_LIMITS).keys() == {"recall"}


def test_recall_is_flagged_when_no_partition_fits_the_sample(settings):
    run = write_similar_output(settings, generate_clustered_sets(200), engine="hadoop")
    with run.record_step("one partition") as manifest:
        manifest.counters["slices"] = 1
    assert [
        check.name for check in run_checks(run, **SMALL_LIMITS) if check.status == "flagged"
    ] == ["recall"]
