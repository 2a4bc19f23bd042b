"""Background processes that another process can find by their pid files, and stop."""

import contextlib
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from incommon.errors import IncommonError

START_TIMEOUT_SECONDS = 300  # many times what an idle machine needs


@dataclass(frozen=True)
class Daemon:
    home: Path
    name: str

    @property
    def log_path(self) -> Path:
        return self.home / "logs" / f"{self.name}.log"

    @property
    def _pid_file(self) -> Path:
        return self.log_path.with_suffix(".pid")

    def start(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        if self.find_process():
            return
        with self.log_path.open("ab") as log:
            process = psutil.Popen(
                command,
                env=environment,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._pid_file.write_text(str(process.pid))

    def find_process(self) -> psutil.Process | None:
        """Return the running daemon. Its working directory rules out a reused process id."""
        with contextlib.suppress(FileNotFoundError, psutil.Error):
            process = psutil.Process(int(self._pid_file.read_text()))
            if process.status() != psutil.STATUS_ZOMBIE and self.home.samefile(process.cwd()):
                return process
        return None

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not is_ready():
            if not self.find_process() or time.monotonic() > deadline:
                tail = self.log_path.read_text(errors="replace")[-2000:]
                raise IncommonError(f"the {self.name} did not start. {self.log_path} ends:\n{tail}")
            time.sleep(0.2)

    def kill(self) -> None:
        """Send SIGKILL to the daemon and its containers. HDFS recovers from its journal."""
        if process := self.find_process():
            for tree_process in [process, *process.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    tree_process.kill()
            psutil.wait_procs([process], timeout=10)
        self._pid_file.unlink(missing_ok=True)
