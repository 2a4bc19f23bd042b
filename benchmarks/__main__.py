"""Runs the named suites, or all, and prints a Markdown table for each."""

import argparse
import json
import pkgutil
import subprocess

from benchmarks.inputs import CHECKOUT, WORK_DIRECTORY

# Imported on demand: a child's peak memory starts from that of this process.
SUITES = {
    "headline": "benchmarks.headline:compare_with_fastest_peers",
    "similar": "benchmarks.against_peers:compare_similar",
    "real-files": "benchmarks.against_peers:compare_on_real_files",
    "estimate": "benchmarks.against_peers:measure_estimate_accuracy",
    "relations": "benchmarks.against_peers:compare_relations",
    "nearest": "benchmarks.nearest:compare_nearest",
    "recommend-quality": "benchmarks.recommend:measure_quality",
    "recommend-peers": "benchmarks.recommend:compare_peers",
    "recommend-scale": "benchmarks.recommend:measure_scaling",
    "recommend-accuracy": "benchmarks.recommend:measure_score_error",
    "allpairs": "benchmarks.against_allpairs:compare_similar",
    "groups": "benchmarks.groups:compare_locally",
    "group-summary": "benchmarks.group_summary:compare_commands",
    "group-view": "benchmarks.group_summary:measure_group_view",
    "auto": "benchmarks.groups:compare_methods",
    "groups-hadoop": "benchmarks.groups:compare_on_hadoop",
    "interfaces": "benchmarks.interfaces:measure_interfaces",
    "every-way": "benchmarks.every_way:measure_all_interfaces",
    "page": "benchmarks.results_page:measure_results_page",
    "erasure": "benchmarks.erasure:measure_erasure",
    "event-tables": "benchmarks.event_tables:measure_conditions",
    "tables": "benchmarks.tables:compare_formats",
    "windows": "benchmarks.windows:measure_windows",
    "tenfold": "benchmarks.at_scale:measure_tenfold_growth",
    "skew": "benchmarks.at_scale:measure_skewed_inputs",
    "hadoop": "benchmarks.on_hadoop:compare_with_textbook",
    "hadoop-skew": "benchmarks.on_hadoop:measure_skewed_inputs",
    "hadoop-day": "benchmarks.hadoop_day:measure_days",
}


def run_suite(name: str) -> None:
    print(f"\n## {name}\n")
    rows = []
    for row in pkgutil.resolve_name(SUITES[name])():
        if not rows:
            print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
        print(f"| {' | '.join(row.values())} |", flush=True)
        rows.append(row)
    (WORK_DIRECTORY / f"{name}.json").write_text(json.dumps(rows, indent=1))


def draw_chart() -> None:
    script, image = CHECKOUT / "benchmarks/chart.py", CHECKOUT / "docs/images/benchmarks.png"
    subprocess.run([CHECKOUT / ".venv-peers/bin/python", script, WORK_DIRECTORY, image], check=True)


if __name__ == "__main__":
    all_names = [*SUITES, "chart"]
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(all_names))
    names = parser.parse_args().suites or all_names
    if unknown := set(names) - set(all_names):
        parser.error(f"no suite is named {', '.join(unknown)}")
    WORK_DIRECTORY.mkdir(exist_ok=True)
    for name in names:
        draw_chart() if name == "chart" else run_suite(name)
