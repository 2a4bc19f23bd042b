"""Runs the commands of docs/tutorial.md, and compares their output with the page."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manual import DOCS


@pytest.fixture(scope="module")
def tutorial_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tutorial")


def test_the_tutorial_gives_the_output_that_it_shows(tutorial_directory):
    blocks = re.findall(r"```console\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL)
    steps = re.findall(r"(?m)^\$ (.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", "".join(blocks))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert len(steps) > 5
    for command, expected in steps:
        process = subprocess.run(
            re.sub(r"(?m)^> ", "", command),
            shell=True,
            cwd=tutorial_directory,
            env=environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert process.returncode == 0, process.stdout
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(expected, process.stdout, flags), process.stdout
