"""Reading bytes into dicts, and inspecting the messages of refused inputs."""

import argparse
import dataclasses
import io
import re
import shlex
from functools import partial

import numpy as np
import pytest

from incommon.config.option_style import COMMAND_LINE_STYLE, use_option_style
from incommon.config.options import add_setting_arguments
from incommon.config.reading import DEFAULT_READ_TUNING, ReadOptions, ReadTuning
from incommon.errors import Refusal
from incommon.formats.readers.reader import FileSource, InputReader
from incommon.sets.collection import merge_sets


class UnseekableStream(io.BytesIO):
    """A stream like standard input or HDFS."""

    def seekable(self):
        return False

    def seek(self, *_):
        raise io.UnsupportedOperation


def to_dict(sets):
    """Return each owner's list of items, and assert that `sets` has no unused item."""
    items = np.array([*map(sets.items.get_string, range(sets.items.size))], object)
    owners = map(sets.owners.get_string, range(len(sets)))
    result = {owner: items[sets.item_codes.get_list(n)].tolist() for n, owner in enumerate(owners)}
    assert len(items) == len({item for row in result.values() for item in row})
    return result


def to_bytes(data):
    return data.encode() if isinstance(data, str) else data


def make_source(data, name="the.log"):
    return FileSource(name, partial(UnseekableStream, to_bytes(data)))


def make_reader(tuning=DEFAULT_READ_TUNING, redact_lines=False, **options):
    return InputReader(ReadOptions(**options), redact_lines, tuning)


def read_sources(reader, sources):
    return to_dict(merge_sets(reader.read_sets(sources)))


def read_sets(data, reader=None, **options):
    return read_sources(reader or make_reader(**options), [make_source(data)])


def get_error_message(data, **options):
    """Return the message that refuses `data`, with settings written as command-line options."""
    with use_option_style(COMMAND_LINE_STYLE), pytest.raises(Refusal) as raised:
        read_sets(data, **options)
    return str(raised.value)


def find_suggestions(message):
    """Return each line of command-line options that `message` suggests."""
    return re.findall(r"(?m)^  (--.*)$", message)


def parse_options(options):
    parser = argparse.ArgumentParser()
    add_setting_arguments(parser.add_argument, dataclasses.fields(ReadOptions))
    arguments = vars(parser.parse_args(shlex.split(options)))
    return {name: value for name, value in arguments.items() if value is not None}


def set_default_chunk_bytes(monkeypatch, chunk_bytes):
    """Change the chunk size of readers that the code under test creates without a `tuning`."""
    monkeypatch.setattr(InputReader.__init__, "__defaults__", (False, ReadTuning(chunk_bytes)))
