"""The entry point: parses the command line, loads the settings and reports an error."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from incommon.cli import (
    cluster,
    diff,
    erase,
    evaluate,
    files,
    hive,
    init,
    pipeline,
    profile,
    show,
    status,
    versions,
)
from incommon.cli.command import Command
from incommon.config.option_style import COMMAND_LINE_STYLE, format_option_name, use_option_style
from incommon.config.options import add_setting_arguments
from incommon.config.settings import Settings
from incommon.config_loader import ConfigDocument, load_settings
from incommon.errors import IncommonError, Refusal, translate_memory_errors
from incommon.terminal import escape_for_stream, print_escaped

COMMANDS = (
    *files.COMMANDS,
    *evaluate.COMMANDS,
    *profile.COMMANDS,
    *init.COMMANDS,
    *pipeline.COMMANDS,
    *status.COMMANDS,
    *versions.COMMANDS,
    *erase.COMMANDS,
    *show.COMMANDS,
    *diff.COMMANDS,
    *hive.COMMANDS,
    *cluster.COMMANDS,
)

DESCRIPTION = """\
Finds what owners and their items have in common: similar owners, related items, nearest
neighbours, groups and recommendations.

  incommon demo                          run the whole pipeline on sample logs
  incommon similar apps.log -o out.tsv   run one algorithm on a file
  incommon run 2015-08-01                run the daily DAG for one day
"""
EPILOG = """\
A setting has one name: top_k in incommon.toml is INCOMMON_TOP_K in the environment
and --top-k here. The option overrides the variable, and the variable overrides the file.
"""
SCOPED_SETTINGS_HELP = (
    "--NAME-SETTING applies a setting to the input or job NAME alone, as in --app-log."
)


class TerminationSignal(KeyboardInterrupt):
    """Raised for SIGTERM and SIGHUP, so that they clean up as Ctrl-C does."""


def build_parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    """Only the commands that `argv` names get their options, since adding all takes 20 ms."""
    style: dict[str, Any] = {
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "epilog": EPILOG,
        "allow_abbrev": False,
    }
    parser = argparse.ArgumentParser(prog="incommon", description=DESCRIPTION, **style)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        subparser = subparsers.add_parser(
            command.name, help=command.summary, description=command.description, **style
        )
        if command.name in argv:
            command.add_arguments(subparser)
            subparser.set_defaults(command=command, setting_names=_add_settings(subparser, command))
    return parser


def _add_settings(parser: argparse.ArgumentParser, command: Command) -> list[str]:
    """Add the settings that `command` accepts as options, and return their names."""
    if command.settings is not None:
        fields = [Settings.__dataclass_fields__[name] for name in command.settings]
        add_setting_arguments(parser.add_argument_group("settings").add_argument, fields)
        return list(command.settings)
    declarations = ConfigDocument.read().declarations
    scoped_names = {n for scope in declarations.scopes.values() for n in scope.flat_names.values()}
    group = parser.add_argument_group("settings", SCOPED_SETTINGS_HELP)
    for name, field in declarations.fields.items():
        add_setting_arguments(group.add_argument, [field], is_hidden=name in scoped_names)
    return list(declarations.fields)


def _run_command(argv: Sequence[str]) -> None:
    parser = build_parser(argv)
    arguments, unknown_arguments = parser.parse_known_args(argv)
    command: Command = arguments.command
    if unknown_arguments:
        setting_options = set(map(format_option_name, ConfigDocument.read().declarations.fields))
        for option in (argument.partition("=")[0] for argument in unknown_arguments):
            if option.replace("--no-", "--", 1) in setting_options:
                raise Refusal(f"{option} does not apply to {command.name}")
        message = f"unrecognized arguments: {' '.join(unknown_arguments)}"
        parser.error(escape_for_stream(message, sys.stderr))
    values = {name: getattr(arguments, name) for name in arguments.setting_names}
    arguments.explicit_settings = {n: value for n, value in values.items() if value is not None}
    command.action(arguments, load_settings(arguments.explicit_settings))
    sys.stdout.flush()


def _raise_termination(number: int, _frame: object) -> NoReturn:
    raise TerminationSignal(number)


def main(argv: Sequence[str] | None = None) -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if argv is None and signal.getsignal(number) == signal.SIG_DFL:  # nohup ignores one
            signal.signal(number, _raise_termination)
    try:
        with use_option_style(COMMAND_LINE_STYLE), translate_memory_errors():
            _run_command(sys.argv[1:] if argv is None else argv)
    except BrokenPipeError:
        # The consumer, such as `head`, has exited. Python must not flush again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt as stop:
        return 128 + int(stop.args[0] if isinstance(stop, TerminationSignal) else signal.SIGINT)
    except (IncommonError, OSError) as error:
        print_escaped(f"incommon: {error}", sys.stderr)
        return 1
    return 0
