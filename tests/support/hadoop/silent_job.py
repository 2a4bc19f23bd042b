"""A task that runs for 30 seconds without reading or writing, as a long kernel does."""

import sys
import time

from mr_jobs.task import BlockTask


class SilentTask(BlockTask):
    def configure_args(self):
        super().configure_args()
        self.arg_parser.add_argument("--no-heartbeat", action="store_true")

    def set_status(self, message):
        if not self.options.no_heartbeat:
            super().set_status(message)

    def run_mapper(self, step_num=0):
        sys.stdin.read()
        with self.open_protocol():
            time.sleep(30)
        self.stdout.write(b"finished\n")


if __name__ == "__main__":
    SilentTask.run()
