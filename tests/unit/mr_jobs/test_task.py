"""A task's diagnostics stay out of its records, and its errors reach the engine with their type."""

import os
import subprocess
import sys

import pytest

from incommon.engines.hadoop.step_job import OUTPUT_FD_VARIABLE
from incommon.engines.hadoop.streaming import ClientLogParser, parse_container_error
from incommon.errors import Refusal, RetryableError

TASK_SCRIPT = """
import os
from incommon.errors import Refusal
from mr_jobs.task import BlockTask

class ScriptedTask(BlockTask):
    def run_mapper(self, step_num=0):
        {body}

ScriptedTask.run()
"""
# As the engine starts a task, but with the records on stdout.
ENGINE_ENVIRONMENT = os.environ | {OUTPUT_FD_VARIABLE: "1"}


def run_mapper(*arguments, environment=None):
    command = [sys.executable, *arguments, "--mapper"]
    return subprocess.run(command, input="", capture_output=True, text=True, env=environment)


def test_writes_to_stdout_go_to_the_task_log():
    body = 'print("from Python"); os.write(1, b"from native code"); self.stdout.write(b"record")'
    result = run_mapper("-c", TASK_SCRIPT.format(body=body))
    assert (result.returncode, result.stdout) == (0, "record")
    assert "from Python" in result.stderr and "from native code" in result.stderr


def test_a_truncated_staged_input_is_retryable():
    result = run_mapper("-m", "mr_jobs.adapter", environment=ENGINE_ENVIRONMENT)
    error = parse_container_error(result.stderr, "application_1_1")
    assert type(error) is RetryableError and "could not read all of it" in str(error)


def test_a_refusal_keeps_its_type_and_its_whole_message():
    message = "应用 is invalid\nTraceback (most recent call last):\n\nincommon: not the launcher"
    script = TASK_SCRIPT.format(body=f"raise Refusal({message!r})")
    result = run_mapper("-c", script, environment=ENGINE_ENVIRONMENT)
    error = parse_container_error(result.stderr, "application_1_1")
    assert type(error) is Refusal and str(error) == message


@pytest.mark.parametrize(
    ("logs", "expected_type"),
    [
        ("incommon: the archive holds another version of the jobs\n", Refusal),
        ('Traceback (most recent call last):\n  File "task"\nImportError: numba\n', RetryableError),
        ("log4j:WARN No appenders could be found\n", type(None)),
    ],
    ids=["launcher", "traceback", "no error"],
)
def test_an_error_without_a_record_is_found(logs, expected_type):
    assert type(parse_container_error(logs, "application_1_1")) is expected_type


def test_a_log_line_among_the_counters_is_skipped():
    parser = ClientLogParser(lambda *_: None)
    for line in ("INFO Job: Counters: 2", "\tincommon", "\t\trows=5", "[gc] Pause Young"):
        parser.parse_line(line)
    assert parser.unread_counter_count == 1
    parser.parse_line("\t\tbytes=70")
    assert parser.counters == {"incommon": {"rows": 5, "bytes": 70}}
    assert parser.unread_counter_count == 0


def test_a_failed_upload_reports_the_exit_status_and_not_a_broken_pipe(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/java").symlink_to("/bin/false")
    names = ("mapreduce_task_output_dir", "mapreduce_task_ismap", "mapreduce_job_user_name")
    environment = os.environ | dict.fromkeys(names, "x") | {"JAVA_HOME": str(tmp_path)}
    body = 'from mr_jobs.task import upload_file; upload_file("part", [bytes(8 << 20)])'
    result = run_mapper("-c", TASK_SCRIPT.format(body=body), environment=environment)
    assert result.stderr.splitlines()[-1].startswith("OSError: hadoop fs -put exited with status 1")
