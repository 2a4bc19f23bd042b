"""The progress that `incommon run` prints for one day. It omits Airflow's own log records."""

import logging
import time
from datetime import date
from typing import TextIO

from incommon.pipeline.stages import detail_log
from incommon.terminal import print_escaped


class ProgressHandler(logging.Handler):
    """Prints each message after the day, the elapsed seconds and the current `task_id`."""

    def __init__(self, terminal: TextIO, day: date, level: int) -> None:
        super().__init__(level)
        self.terminal, self.day, self.task_id = terminal, day, ""
        self.started_at = time.monotonic()
        self.last_messages: dict[str, str] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if record.name != detail_log.name:
            self.print_message(record.getMessage())

    def print_message(self, message: str) -> None:
        # A sensor repeats its message on every poke.
        if self.last_messages.get(self.task_id) != message:
            self.last_messages[self.task_id] = message
            prefix = f"{self.day} {time.monotonic() - self.started_at:4.0f} s  {self.task_id:37}"
            print_escaped(f"{prefix} {message}", self.terminal)
