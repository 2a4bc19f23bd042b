"""Generates the parts of the manual that come from the code. `make docs` runs this module."""

import argparse
import dataclasses
import inspect
import re
from pathlib import Path

import incommon
from incommon.algorithms.similar.minhash import select_banding
from incommon.algorithms.similar.options import SimilarOptions
from incommon.cli.hive import generate_ddl
from incommon.cli.main import COMMANDS, build_parser
from incommon.config.cluster import ClusterOptions
from incommon.config.inputs import DailyInputOptions
from incommon.config.jobs import JobOptions
from incommon.config.options import to_json_value
from incommon.config.schedule import ScheduleOptions
from incommon.config.settings import GeneralOptions
from incommon.config.storage import StorageOptions
from incommon.config_loader import ConfigDocument, make_settings
from incommon.registry import find_algorithm, list_algorithm_names

CHECKOUT = Path(__file__).parents[2]
DOCS = CHECKOUT / "docs"


def escape_cell(text):
    return text.replace("*", r"\*").replace("|", r"\|")


def generate_settings():
    """Each setting is listed once, under the first group that declares it."""
    groups = {
        "Storage": StorageOptions,
        "Scheduling": ScheduleOptions,
        "Hadoop": ClusterOptions,
        "Pipeline": GeneralOptions,
        "Inputs": DailyInputOptions,
        "Every algorithm": JobOptions,
        **{name: find_algorithm(name).options_type for name in list_algorithm_names()},
    }
    titles = {}
    for title, group in groups.items():
        yield f"\n## {title}\n"
        fields = dataclasses.fields(group)
        if shared := [field.name for field in fields if titles.get(field) == "similar"]:
            yield f"As for similar: `{'`, `'.join(shared)}`.\n"
        yield "| Setting | Default | Meaning |\n|---|---|---|"
        for field in fields:
            if titles.setdefault(field, title) == title:
                default = to_json_value(field.default)
                default = "" if default in (None, "", []) else f"`{default}`"
                yield f"| `{field.name}` | {default} | {escape_cell(field.metadata['help'])} |"


def generate_commands():
    """The settings have their own page, so only a command's other arguments are listed."""
    setting_names = ConfigDocument.parse({}).declarations.fields
    for command in COMMANDS:
        [subparsers] = build_parser([command.name])._subparsers._group_actions
        yield f"\n## {command.name}\n\n```text\n{command.description.strip()}\n```"
        actions = [
            action
            for action in subparsers.choices[command.name]._actions
            if action.dest not in (*setting_names, "help") and action.help != argparse.SUPPRESS
        ]
        if actions:
            yield "\n| Argument | Meaning |\n|---|---|"
        for action in actions:
            spelling = " ".join([*action.option_strings[-1:], action.metavar or ""]).strip()
            yield f"| `{spelling or action.dest}` | {escape_cell(action.help or '')} |"


def generate_python():
    for name in incommon.__all__:
        if inspect.isfunction(function := getattr(incommon, name)):
            yield f"\n## {name}\n\n```text\n{inspect.getdoc(function)}\n```"


def generate_recall():
    similarities = (0.3, 0.5, 0.6, 0.7, 0.8)
    yield f"| Owners | Bands × rows | {' | '.join(f's = {s}' for s in similarities)} |"
    yield "|---" * (2 + len(similarities)) + "|"
    for owner_count in (10**4, 10**5, 10**6, 10**7):
        banding = select_banding(SimilarOptions(), owner_count)
        cells = " | ".join(f"{1 - banding.compute_miss_probability(s):.3%}" for s in similarities)
        yield f"| {owner_count:,} | {banding.bands} × {banding.rows} | {cells} |"


SECTIONS = {
    "settings": (DOCS / "reference/settings.md", generate_settings),
    "commands": (DOCS / "reference/commands.md", generate_commands),
    "python": (DOCS / "reference/python.md", generate_python),
    "recall": (DOCS / "how-it-works.md", generate_recall),
}
DDL_FILES = {
    "tsv": CHECKOUT / "include/sql/hive/tables.sql",
    "parquet": CHECKOUT / "include/sql/hive/parquet_tables.sql",
}


def render_ddl(output_format):
    return "\n".join(generate_ddl(make_settings().all_jobs.values(), output_format))


def render_page(name):
    page, generate_lines = SECTIONS[name]
    before, _, after = re.split(f"<!-- /?{name} -->", page.read_text())
    return "\n".join([f"{before}<!-- {name} -->", *generate_lines(), f"\n<!-- /{name} -->{after}"])


if __name__ == "__main__":
    for name, (page, _) in SECTIONS.items():
        page.write_text(render_page(name))
    for output_format, path in DDL_FILES.items():
        path.write_text(render_ddl(output_format))
