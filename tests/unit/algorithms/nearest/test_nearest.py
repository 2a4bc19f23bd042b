"""`nearest` as a command, as a call and as two jobs on every engine, against a brute force."""

import io
import re
import shlex

import pytest
from scipy.sparse import csr_array

import incommon
from incommon.algorithms.nearest.cost import ItemsCost, OwnersCost
from incommon.algorithms.nearest.options import MEASURES, NearestOptions
from incommon.algorithms.nearest.search import NeighbourSearch, Ranking
from incommon.cli.main import main
from incommon.config_loader import load_settings, make_settings
from incommon.jobs import Job
from incommon.sets.collection import SetCollection
from mr_jobs.nearest_users import NearestUsers
from mr_jobs.related_pictures import RelatedPictures
from tests.support import nearest_oracle as oracle
from tests.support.algorithms import (
    compute_engine_rows,
    format_set_lines,
    generate_set_lines,
    parse_rows,
)
from tests.support.oracles import merge_lines

LINES = generate_set_lines(500)
SETS = merge_lines(LINES)
JOBS = {"owners": Job.NEAREST_USERS, "items": Job.RELATED_PICTURES}
CASES = {
    "owners": ("owners", {}),
    "owners by llr": ("owners", {"measure": "llr", "top_k": 3, "min_common": 2}),
    "items": ("items", {"measure": "llr"}),
    "items by count": ("items", {"measure": "count", "top_k": 4}),
}


def compute_expected(of, values, sets=SETS, against=None):
    transform = oracle.transpose_sets if of == "items" else dict
    return oracle.format_lines(
        oracle.find_neighbours(transform(sets), against=against and transform(against), **values)
    )


def format_arguments(values):
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


def qualify_settings(of, values):
    return {f"{JOBS[of]}_{name}": value for name, value in values.items()}


def write_sets(path, sets):
    path.write_text(format_set_lines((owner, sorted(items)) for owner, items in sets.items()))
    return path


def run_nearest(log, *options):
    """Return the rows in their order, or None if the command failed."""
    rows = log.with_name("rows")
    exit_code = main(["nearest", str(log), "-o", str(rows), *map(str, options)])
    return None if exit_code else rows.read_text().splitlines()


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("of", JOBS)
def test_the_command_gives_each_ids_neighbours_in_order(log, of, measure):
    assert run_nearest(log, "--of", of, "--measure", measure) == compute_expected(
        of, {"measure": measure}
    )


@pytest.mark.parametrize("of", JOBS)
def test_against_pairs_the_first_log_only_with_the_second(tmp_path, log, of):
    new = merge_lines(generate_set_lines(60, seed=1)) | {
        "unrelated": {"unknown"},
        "u3": {"unknown", "app:1"},
    }
    rows = run_nearest(
        write_sets(tmp_path / "new", new), "--against", log, "--of", of, "--measure=llr"
    )
    assert rows == compute_expected(of, {"measure": "llr"}, new, SETS)


def test_filters_apply_to_both_logs(tmp_path, log):
    (tmp_path / "ignored").write_text("app:1\n")
    kept = {owner: items - {"app:1"} for owner, items in SETS.items()}
    kept = {owner: items for owner, items in kept.items() if 3 <= len(items) <= 15}
    options = ("--ignore-items", tmp_path / "ignored", "--min-items=3", "--max-items=15")
    assert run_nearest(log, *options) == run_nearest(log, "--against", log, *options)
    assert run_nearest(log, *options) == compute_expected("owners", {}, kept)


def test_a_score_halfway_between_two_millionths_rounds_to_even(tmp_path):
    sets = {"a": {f"i{n}" for n in range(640)}, "b": {"i1"}, "c": {"i2", "i3", "i4"}}
    rows = run_nearest(write_sets(tmp_path / "log", sets), "--measure=jaccard")
    assert rows[:2] == ["a\tc\t0.004688\t3", "a\tb\t0.001562\t1"]


def test_the_call_returns_integer_ids():
    matrix = csr_array([[1, 1, 0], [1, 1, 1], [0, 0, 1]])
    assert incommon.nearest(matrix, top_k=1).to_pylist() == [
        {"id": 0, "other": 1, "score": 0.816497, "shared": 2},
        {"id": 1, "other": 0, "score": 0.816497, "shared": 2},
        {"id": 2, "other": 1, "score": 0.57735, "shared": 1},
    ]
    assert incommon.nearest(matrix, of="items", top_k=1)["other"].to_pylist() == [1, 0, 0]
    assert incommon.nearest({7: [2]}, against=matrix)["other"].to_pylist() == [2, 1]
    assert incommon.nearest({"new": [2]}, against=matrix)["other"].to_pylist() == ["2", "1"]


@pytest.mark.parametrize(
    ("call", "data", "keywords", "message"),
    [
        (incommon.nearest, SETS, {"of": "users"}, "expected owners or items"),
        (incommon.nearest, SETS, {"threshold": 0.5}, "threshold does not apply"),
        (incommon.nearest, SETS, {"against": {"a": []}}, "no links"),
        (incommon.nearest, SETS, {"against": []}, "no log was given"),
        (incommon.relations, SETS, {"against": SETS}, "against does not apply"),
        (incommon.similar, [], {}, "no log was given"),
    ],
)
def test_an_invalid_call_is_refused(call, data, keywords, message):
    with pytest.raises(incommon.Refusal, match=message):
        call(data, **keywords)


def test_standard_input_cannot_be_both_logs(capsys):
    assert main(["nearest", "-", "--against", "-"])
    assert "only one of the two" in capsys.readouterr().err


def test_the_summary_covers_both_logs(tmp_path, capsys):
    new = write_sets(tmp_path / "new", {"ann": "ab"})
    assert run_nearest(new, "--against", write_sets(tmp_path / "all", {"bob": "bc", "cat": "cd"}))
    assert "3 lines gave 3 owners\n3 owners, 4 items, 1 rows" in capsys.readouterr().err


def test_the_output_may_not_be_the_second_log(tmp_path, log):
    assert run_nearest(log, "--against", write_sets(tmp_path / "rows", SETS)) is None
    assert (tmp_path / "rows").read_text().startswith(LINES[0][0])


@pytest.mark.parametrize("of", JOBS)
@pytest.mark.parametrize("limit", ["--max-rows=1500", "--max-comparisons=20000"])
def test_every_remedy_of_a_refusal_works(tmp_path, log, capsys, of, limit):
    assert run_nearest(log, "--of", of, limit) is None
    remedies = capsys.readouterr().err.splitlines()[1:]
    assert len(remedies) > 1
    for remedy in remedies:
        if match := re.search(r"an input with (\d+) of them", remedy):
            largest = sorted(SETS, key=lambda owner: -len(SETS[owner]))[: int(match[1])]
            subset = write_sets(tmp_path / "subset", {owner: SETS[owner] for owner in largest})
            assert run_nearest(subset, "--against", log, limit)
        else:
            assert run_nearest(log, "--of", of, limit, *shlex.split(remedy)[:2])


@pytest.mark.parametrize("partitions", [1, 5])
@pytest.mark.parametrize(
    ("cost_type", "transform"), [(OwnersCost, None), (ItemsCost, SetCollection.transpose)]
)
def test_the_estimate_is_near_the_searchs_own_count(cost_type, transform, partitions):
    sets = SetCollection.from_mapping(
        {f"u{n}": {f"i{n * k % 9973 // k}" for k in range(1, 9)} for n in range(20_000)}
    )
    search = NeighbourSearch(transform(sets) if transform else sets, Ranking("cosine", 10))
    first, *others = (
        cost_type.from_sets(part, NearestOptions(max_comparisons=1))
        for part in sets.split_by_partition(partitions)
    )
    for other in others:
        first = first.merge(other)
    with pytest.raises(incommon.Refusal) as refusal:
        first.make_plan(partitions)
    estimate = int(re.search(r"about ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    assert 0.9 < estimate / search.costs.sum() < 2


@pytest.mark.parametrize("case", CASES)
def test_the_local_engine_matches_the_oracle(small_partitions, tmp_path, log, case):
    of, values = CASES[case]
    # These two top-level settings apply only to other jobs.
    settings = make_settings(
        root=str(tmp_path / "root"), top_k=1, min_common=9, **qualify_settings(of, values)
    )
    assert compute_engine_rows(settings, JOBS[of], log)[0] == sorted(compute_expected(of, values))


@pytest.mark.parametrize("reducers", [1, 7])
@pytest.mark.parametrize("case", CASES)
def test_the_inline_runner_matches_the_oracle(small_partitions, log, case, reducers):
    of, values = CASES[case]
    arguments = ["-q", "--no-conf", f"--reducers={reducers}", *format_arguments(values), str(log)]
    mr_job = (NearestUsers if of == "owners" else RelatedPictures)(arguments)
    mr_job.sandbox(stdout=io.BytesIO()).execute()
    assert parse_rows(mr_job.stdout.getvalue()) == sorted(compute_expected(of, values))


@pytest.mark.cluster
@pytest.mark.long
@pytest.mark.parametrize("reducers", [1, 7])
@pytest.mark.parametrize("case", ["owners by llr", "items"])
def test_yarn_matches_the_oracle(hadoop_environment, small_partitions, log, case, reducers):
    of, values = CASES[case]
    settings = load_settings(
        qualify_settings(of, values) | {"reducers": reducers, "jobs": JOBS[of]}
    )
    rows, manifest = compute_engine_rows(settings, JOBS[of], log)
    assert rows == sorted(compute_expected(of, values))
    assert manifest.counters["parts"] == reducers


@pytest.mark.parametrize(("of", "total"), [("owners", 60_517.7), ("items", 107_130.6)])
def test_score_sums_on_gowalla_match_the_known_values(real_files, of, total):
    scores = incommon.nearest(real_files / "gowalla_train.txt", of=of)["score"].to_numpy()
    assert scores.sum() == pytest.approx(total, abs=0.06)
