"""Ids with escape sequences are escaped on a terminal, and unchanged anywhere else."""

import logging
import os
from datetime import date

import pytest

from incommon.cli.main import main
from incommon.terminal import write_escaped
from incommon_airflow.embedded.progress import ProgressHandler
from mr_jobs.picture_relations import PictureRelations
from tests.support.fixtures.terminal import capture_terminal

RAW_ID = "\x1b[2J\x07\u202eève\x9b"
ESCAPED_ID = r"\x1b[2J\x07\u202eève\x9b"
LINES = [("ann", [RAW_ID, "b"]), (RAW_ID, [RAW_ID, "b"]), ("bob", [RAW_ID, "b"])]


def assert_escaped(received):
    text = received.getvalue().decode()
    assert ESCAPED_ID in text
    assert "\x07" not in text


@pytest.mark.parametrize(
    "arguments",
    [["similar"], ["relations"], ["nearest"], ["groups"], ["similar", "--max-rows=1"]],
    ids=" ".join,
)
def test_rows_and_refusals_are_escaped_only_on_a_terminal(log, capsys, arguments):
    arguments = [*arguments, str(log), "--layout=sets"]
    with capture_terminal() as (_, received):
        main(arguments)
    assert_escaped(received)
    main(arguments)
    assert RAW_ID in "".join(capsys.readouterr())


def test_the_summary_is_escaped(tmp_path):
    (tmp_path / RAW_ID).write_text("ann a b\nbob a b\n")
    with capture_terminal() as (_, received):
        assert main(["similar", str(tmp_path)]) == 0
    assert_escaped(received)


def test_a_terminal_named_as_the_output_is_escaped(log):
    with capture_terminal() as (terminal, received):
        assert (
            main(["similar", str(log), "--layout=sets", "-o", os.ttyname(terminal.fileno())]) == 0
        )
    assert_escaped(received)


def test_the_rows_of_a_standalone_job_are_escaped(log):
    job = PictureRelations(["-q", "--no-conf", "--layout=sets", str(log)])
    with capture_terminal() as (terminal, received):
        job.sandbox(stdout=terminal.buffer).execute()
    assert_escaped(received)


def test_the_progress_of_a_run_is_escaped():
    with capture_terminal() as (terminal, received):
        ProgressHandler(terminal, date(2015, 8, 1), logging.INFO).print_message(
            f"similar to {RAW_ID}"
        )
    assert_escaped(received)


def test_a_character_may_span_chunks():
    with capture_terminal() as (terminal, received):
        write_escaped((bytes([byte]) for byte in f"{RAW_ID}\tb\n".encode()), terminal.buffer)
    assert received.getvalue().decode() == f"{ESCAPED_ID}\tb\n"
