"""The same checks, on parts in Parquet."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from incommon.formats.staged_sets import get_partition_id
from incommon.jobs import Job
from tests.support.configuration import override_settings
from tests.support.manual_outputs import (
    OUTPUT_PARTITIONS,
    SMALL_LIMITS,
    assert_checks_pass,
    get_check_failures,
)
from tests.unit.validation.test_real_outputs import RELATIONS, SIMILAR, compute_output


@pytest.fixture
def settings(settings):
    return override_settings(settings, output_format="parquet")


def rewrite_part(run, transform, **options):
    """Replace the rows as a faulty job would: its counters agree with what it wrote."""
    path, out = f"{run.output_directory}/part-00000.parquet", pa.BufferOutputStream()
    table = pq.read_table(pa.BufferReader(run.storage.read(path)))
    rows = transform(table.to_pylist())
    pq.write_table(pa.Table.from_pylist(rows, table.schema), out, **options)
    run.storage.write(path, [content := out.getvalue().to_pybytes()])
    with run.record_step("rewrite_part") as manifest:
        manifest.counters |= {"rows": len(rows), "output_bytes": len(content)}
        manifest.similarity_histogram = [len(rows)]


@pytest.mark.parametrize("job", [SIMILAR, RELATIONS])
def test_a_correct_output_passes(settings, job):
    assert "in all " in assert_checks_pass(compute_output(settings, job))["shape"]


@pytest.mark.parametrize(
    ("job", "check", "fields"),
    [
        (SIMILAR, "shape", {"distance": 0.1234567}),
        (SIMILAR, "shape", {"distance": float("nan")}),
        (SIMILAR, "shape", {"user_a": ""}),
        (SIMILAR, "recomputed", {"distance": 0.123456}),
        (RELATIONS, "shape", {"owners": []}),
    ],
)
def test_one_damaged_row_fails_its_check(settings, job, check, fields):
    run = compute_output(settings, job, count=3)
    rewrite_part(run, lambda rows: [rows[0] | fields, *rows[1:]])
    assert next(iter(get_check_failures(run))) == check


def test_a_part_with_other_column_names_fails(settings):
    run = compute_output(settings, SIMILAR, count=3)
    relabelled = override_settings(settings, app_owner_label="device")
    assert "device_a" in get_check_failures(replace(run, settings=relabelled))["shape"]


@pytest.mark.parametrize("limits", [{}, SMALL_LIMITS], ids=["loaded", "sampled"])
@pytest.mark.parametrize("job", list(Job))
def test_results_do_not_depend_on_the_labels(settings, job, limits):
    def check_with_labels(owner_label, item_label):
        name = settings.get_job(job).input.name
        labels = {f"{name}_owner_label": owner_label, f"{name}_item_label": item_label}
        run = compute_output(override_settings(settings, **labels), job, count=12)
        details = assert_checks_pass(run, **limits)
        del details["totals"]  # The file size depends on the column names.
        return details

    assert check_with_labels("sample_key", "select") == check_with_labels("user", "app")


def test_a_flipped_bit_fails(settings):
    run = compute_output(settings, SIMILAR)
    content = bytearray(run.storage.read(path := f"{run.output_directory}/part-00000.parquet"))
    content[len(content) // 3] ^= 1
    run.storage.write(path, [content])
    assert "shape" in get_check_failures(run)


@pytest.mark.parametrize("engine", ["local", "hadoop"])
def test_a_large_output_is_sampled_and_a_missing_row_is_found(settings, engine):
    run = compute_output(override_settings(settings, method="exact"), SIMILAR, count=60)
    with run.record_step("set the engine") as manifest:
        manifest.engine, manifest.counters["slices"] = engine, OUTPUT_PARTITIONS

    def sort_by_partition(rows):
        return sorted(rows, key=lambda row: get_partition_id(row["user_a"], OUTPUT_PARTITIONS))

    rewrite_part(run, sort_by_partition, row_group_size=10)
    assert "a sample of" in assert_checks_pass(run, **SMALL_LIMITS)["shape"]
    rewrite_part(run, lambda rows: rows[5:], row_group_size=10)
    assert get_check_failures(run, **SMALL_LIMITS).keys() == {"recall"}
