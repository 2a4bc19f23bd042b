"""Inputs and runners for the tests of `similar` and `groups`."""

import io
import random
import tempfile
from dataclasses import replace
from pathlib import Path

from hypothesis import strategies as st

from incommon.cli.main import main
from tests.support.algorithms import compute_command_rows, format_set_lines, parse_rows

IDS = [
    "1",
    "12",
    "23",
    "3",
    "7",
    "007",
    "a:b",
    "a",
    ":",
    "4294967297",
    "2" * 25,
    "用户",
    "微信",
    "é",
]
COMMON_ITEMS = [f"common{index}" for index in range(20)]

_ids = st.sampled_from(IDS)
set_lines = st.lists(st.tuples(_ids, st.lists(_ids, max_size=9)), max_size=25).filter(
    lambda lines: not lines or any(items for _, items in lines)
)
thresholds = st.sampled_from(["0.1", "1/3", "0.5", "0.7", "0.9", "1"])
top_ks = st.none() | st.integers(1, 4)


def generate_near_duplicates(owner_count, unique_item_count):
    """Return lines whose sets are COMMON_ITEMS and `unique_item_count` items of their own."""
    return [
        (f"u{owner}", COMMON_ITEMS + [f"{owner}.{index}" for index in range(unique_item_count)])
        for owner in range(owner_count)
    ]


def generate_clusters_and_chain(seed=0):
    """Return two clusters that share most items, their outliers, and a chain with shuffled ids."""
    generator = random.Random(seed)
    lines = [
        (f"{name}{index}", generator.sample(COMMON_ITEMS + [f"{name}.{k}" for k in range(9)], size))
        for name in "fg"
        for index, size in enumerate(generator.choices([29, 28, 27, 22, 16], k=200))
    ]
    starts = enumerate(generator.sample(range(100), 100))
    return lines + [(f"c{index}", [f"c.{start + k}" for k in range(10)]) for index, start in starts]


def format_arguments(**options):
    """Return the command-line arguments for those `options` that are not None."""
    names = (name for name, value in options.items() if value is not None)
    return [f"--{name.replace('_', '-')}={options[name]}" for name in names]


def compute_rows(command, lines, against=None, **options):
    """Return the sorted rows of a command. It needs no fixture, so Hypothesis tests can call it."""
    with tempfile.TemporaryDirectory() as name:
        if against is not None:
            options["against"] = Path(name, "against")
            options["against"].write_text(format_set_lines(against))
        arguments = "--no-header", "--layout=sets", *format_arguments(**options)
        return compute_command_rows(Path(name), command, format_set_lines(lines), *arguments)


def compute_inline_rows(job_type, log, **options):
    """Return the sorted rows of the MapReduce steps under mrjob's inline runner."""
    job = job_type(["-q", "--no-conf", *format_arguments(**options), str(log)])
    job.sandbox(stdout=io.BytesIO()).execute()
    return parse_rows(job.stdout.getvalue())


def get_refusal(directory, capsys, command, lines, *arguments):
    """Assert that a command fails on `lines` without output, and return its message."""
    log, output = directory / "log", directory / "refused"
    log.write_text(format_set_lines(lines))
    assert main([command, str(log), "-o", str(output), *map(str, arguments)]) == 1
    assert not output.exists()
    return capsys.readouterr().err


def set_tuning(monkeypatch, algorithm, **values):
    """Give the computation of `algorithm`, and of its summary, other tuning `values`."""
    computation = algorithm.load_computation()
    computation = replace(computation, tuning=replace(computation.tuning, **values))
    monkeypatch.setitem(vars(algorithm), "load_computation", lambda: computation)
    if algorithm.summary:
        set_tuning(monkeypatch, algorithm.summary, **values)


def force_search(monkeypatch, algorithm):
    set_tuning(monkeypatch, algorithm, search_indexing_cost=-1.0, search_comparison_cost=0.0)
