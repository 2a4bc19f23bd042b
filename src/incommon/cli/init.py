"""The command that writes a runnable `incommon.toml`, from a sample of the daily input."""

import argparse
import glob
import json
import os
import re
import shlex
import sys
import tomllib
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

from incommon.catalog.days import FIRST_DAY, ONE_DAY, get_local_day, parse_day
from incommon.cli.command import Command
from incommon.config.inputs import parse_identifier
from incommon.config.options import add_setting_arguments, is_url
from incommon.config.reading import ReadOptions, format_separator
from incommon.config.settings import Settings
from incommon.config_loader import config_file, make_settings
from incommon.errors import Refusal
from incommon.local_files import open_atomic_writer
from incommon.registry import list_algorithm_names
from incommon.terminal import print_escaped

if TYPE_CHECKING:
    from incommon.formats.readers.reader import FileSource

DESCRIPTION = """\
Writes a commented incommon.toml with one input and one job, and prints the next command. A SAMPLE
is one day's file or a whole export. It gives the input's location and read options.

  incommon init exports/installs_2015-08-01.csv --columns user,app
  incommon init s3://lake/events --columns user_id,app.id --where event=install --date-column ts
"""
TEMPLATE = """\
# incommon's settings. `incommon run --help` lists the others.

inbox = {inbox}  # where the input arrives: a directory, or an hdfs:// or s3:// URL
root = "warehouse"  # where results are published. An hdfs:// URL runs the jobs on Hadoop
timezone = {timezone}  # in which a day begins and ends
# keep_days = 90  # delete older results

[input.{input_name}]
log = {pattern}  # a pattern in the inbox. YYYYMMDD or YYYY-MM-DD stands for the day
{read_options}# window_days = 7  # use the union of this many days
# owner_label = "user"  # for column names, messages and the Results page
# item_label = "app"

# Add a table like this one for each further job.
[job.{input_name}_{algorithm}]
algorithm = "{algorithm}"  # one of {algorithm_names}
input = "{input_name}"
"""
DATE_IN_NAME = re.compile(r"(?<!\d)(\d{4}-\d\d-\d\d|\d{8})(?!\d)")
PART_FILE = re.compile(r"part[-_.]|\d+(_\d+)?(\.|$)")  # as Spark and Hive name them


@dataclass(frozen=True)
class Location:
    """The location of the daily input. After `setup_command`, it has data for `day`."""

    inbox: str
    pattern: str
    day: date
    setup_command: str = ""


def write_config(arguments: argparse.Namespace, settings: Settings) -> None:
    if (path := config_file()).exists():
        raise Refusal(f"{path} already exists: edit it, or delete it")
    name, read_options = arguments.input, ReadOptions().with_explicit_settings(vars(arguments))
    yesterday = get_local_day(datetime.now(UTC), settings.timezone) - ONE_DAY
    if arguments.sample is None:
        location = Location("inbox", f"{name}_YYYYMMDD*", yesterday)
        instruction = f"Put a file named {name}_{yesterday:%Y%m%d} into {location.inbox}/. Then"
    else:
        read_options, location = _inspect_sample(
            arguments.sample, read_options, settings, yesterday
        )
        instruction = "Next"
    if not is_url(location.inbox) and not os.path.isabs(location.inbox) and arguments.sample:  # noqa: PTH117
        location = replace(location, inbox=os.path.relpath(location.inbox, path.parent))
    text = _format_config(arguments, read_options, location, settings.timezone)
    make_settings(**tomllib.loads(text))  # refuses an invalid name
    if arguments.sample is None:
        (path.parent / location.inbox).mkdir(mode=0o750, exist_ok=True)
    with open_atomic_writer(path) as file:
        file.write(text.encode())
    print_escaped(f"Wrote {path}. {instruction}:", sys.stderr)
    print_escaped(f"{location.setup_command}incommon run {location.day}", sys.stdout)


def _inspect_sample(
    sample: str, read_options: ReadOptions, settings: Settings, yesterday: date
) -> tuple[ReadOptions, Location]:
    from incommon.formats.readers.reader import list_sources
    from incommon.formats.readers.resolving import resolve_read_options

    if sample == "-":
        raise Refusal("the sample must be a file or a directory, since its name gives the pattern")
    sample = sample.rstrip("/") if is_url(sample) else os.path.normpath(sample)
    sources = list_sources([sample])
    resolved = resolve_read_options(sources[0], replace(read_options, date_column=None))
    resolved = replace(resolved, date_column=read_options.date_column)
    parent, _, name = sample.rpartition("/")
    if resolved.date_column and not DATE_IN_NAME.search(name):
        day = _find_day_with_rows(sources[0], resolved, settings.timezone)
        return resolved, Location(parent or ".", glob.escape(name), day)
    if location := _find_dated_location(sample, sources[-1].name):
        return resolved, location
    # Neither the name nor a column says which day it is, so the sample stands for yesterday.
    stem, dot, extensions = name.partition(".")
    target = shlex.quote(f"inbox/{stem}_{yesterday:%Y%m%d}{dot}{extensions}")
    copy = "cp -Rp --"
    if is_url(sample):
        copy = "aws s3 cp" if sources[0].name == sample else "aws s3 sync"
    setup = f"mkdir -p inbox && {copy} {shlex.quote(sample)} {target} && "
    pattern = glob.escape(f"{stem}_YYYYMMDD{dot}{extensions}")
    return resolved, Location("inbox", pattern, yesterday, setup)


def _find_dated_location(sample: str, file: str) -> Location | None:
    """Derive the pattern from a date in the path of `file`, at or below the sample's directory."""
    components, sample_index = file.split("/"), sample.count("/")
    first_index = max(sample_index - 1, 0)
    while first_index and "=" in components[first_index]:  # up through partition directories
        first_index -= 1
    days = {
        index: day
        for index in range(first_index, len(components))
        if (day := _find_day_in(components[index]))
    }
    if not days:
        return None
    day = days[max(days)]
    start = min(sample_index, *(index for index in days if days[index] == day))
    is_part = file != sample or PART_FILE.match(components[-1])
    relative = "/".join(components[start : max(days) + 1 if is_part else None])
    pattern = glob.escape(relative).replace(str(day), "YYYY-MM-DD")
    inbox = "/".join(components[:start]) or ("/" if start else ".")
    return Location(inbox, pattern.replace(f"{day:%Y%m%d}", "YYYYMMDD"), day)


def _find_day_in(text: str) -> date | None:
    for digits in DATE_IN_NAME.findall(text):
        with suppress(Refusal):
            if (day := parse_day(digits)) <= date.today() + ONE_DAY:
                return day
    return None


def _find_day_with_rows(source: FileSource, read_options: ReadOptions, timezone: str) -> date:
    """Return a day of `source`. Selecting an impossible day makes the reader sample the dates."""
    from incommon.formats.readers.reader import InputReader

    reader = InputReader(replace(read_options, where=()).select_day(FIRST_DAY - ONE_DAY, timezone))
    for _ in reader.read_partial_input([source]):
        if reader.report.filtered_values:
            break
    for value in reader.report.filtered_values.get(str(read_options.date_column), ()):
        with suppress(ValueError):
            instant = datetime.fromisoformat(value)
            return get_local_day(instant, timezone) if instant.tzinfo else instant.date()
    raise Refusal(f"{source.name}: the column {read_options.date_column} holds no date")


def _format_config(
    arguments: argparse.Namespace, read_options: ReadOptions, location: Location, timezone: str
) -> str:
    defaults = ReadOptions().to_json()
    options = {name: v for name, v in read_options.to_json().items() if v != defaults[name]}
    for name in options.keys() & {"delimiter", "item_delimiter"}:
        options[name] = format_separator(options[name])
    return TEMPLATE.format(
        inbox=_format_toml(location.inbox),
        timezone=_format_toml(timezone),
        input_name=arguments.input,
        pattern=_format_toml(location.pattern),
        read_options="".join(f"{name} = {_format_toml(v)}\n" for name, v in options.items()),
        algorithm=arguments.algorithm,
        algorithm_names=", ".join(list_algorithm_names()),
    )


def _format_toml(value: object) -> str:
    """JSON strings, numbers, booleans and arrays are valid TOML."""
    return json.dumps(value, ensure_ascii=False)


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sample", nargs="?", metavar="SAMPLE", help="A file, directory or s3 URL.")
    parser.add_argument(
        "--input",
        type=parse_identifier,
        default="events",
        metavar="NAME",
        help="The input's name. Default: events.",
    )
    parser.add_argument(
        "--algorithm",
        choices=list_algorithm_names(),
        default="similar",
        help="The job's algorithm. Default: similar.",
    )
    add_setting_arguments(parser.add_argument_group("reading").add_argument, fields(ReadOptions))


COMMANDS = (
    Command(
        "init",
        "write incommon.toml for a sample of your input",
        DESCRIPTION,
        write_config,
        _add_arguments,
        ("timezone",),
    ),
)
