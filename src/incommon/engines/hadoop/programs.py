"""Finds and runs external programs, such as the Hadoop client."""

import os
import shutil
import subprocess
from pathlib import Path

from incommon.errors import Refusal, RetryableError

STREAMING_JAR_DIRECTORIES = (
    "share/hadoop/tools/lib",  # Apache's releases
    "../hadoop-mapreduce",  # Bigtop's packages, from /usr/lib/hadoop
    "lib/hadoop-mapreduce",  # the same from /usr, since their /usr/bin/hadoop is a script
)


def get_client_environment(login: str | None) -> dict[str, str]:
    """Make `hadoop` and `yarn` act as `login`, and not as the operating system user."""
    return os.environ | ({"HADOOP_USER_NAME": login} if login else {})


def run_command(
    *command: str | Path, timeout_seconds: int | None = None, login: str | None = None
) -> str:
    """Return the command's stdout. If it fails, raise RetryableError with the end of its stderr."""
    result = subprocess.run(
        command,
        env=get_client_environment(login),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout_seconds,
        # So that `yarn application -kill` finishes even if our process group is killed meanwhile.
        start_new_session=True,
    )
    if result.returncode:
        name = " ".join([Path(command[0]).name, *map(str, command[1:3])])
        raise RetryableError(f"{name} failed:\n{(result.stderr or result.stdout).strip()[-2000:]}")
    return result.stdout


def find_hadoop_program(name: str) -> str:
    """Return the path of `hadoop` or `yarn`."""
    home = os.environ.get("HADOOP_HOME")
    if path := shutil.which(name) or (home and shutil.which(name, path=f"{home}/bin")):
        return path
    raise Refusal(
        f"the command {name} was not found. Install your cluster's Hadoop client, "
        "and put its bin directory on PATH or set HADOOP_HOME"
    )


def find_streaming_jar(configured_path: str | None) -> Path:
    """Return the jar at `configured_path`, or else the one that is installed with the client."""
    if configured_path:
        if not Path(configured_path).is_file():
            raise Refusal(
                f"streaming_jar is {configured_path}, which is not a file on this machine"
            )
        return Path(configured_path)
    home = os.environ.get("HADOOP_HOME") or Path(find_hadoop_program("hadoop")).resolve().parents[1]
    for directory in STREAMING_JAR_DIRECTORIES:
        path = Path(os.path.normpath(f"{home}/{directory}"))
        if jars := list(path.glob("hadoop-streaming*.jar")):
            return min(jars)
    raise Refusal(f"there is no hadoop-streaming jar under {home}. Set streaming_jar to its path")
