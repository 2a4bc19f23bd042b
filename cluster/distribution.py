"""Assembles a HADOOP_HOME from Maven's jars, our launcher and our configuration."""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

from incommon.errors import IncommonError
from incommon.local_files import get_or_create_cached

SOURCE_DIRECTORY = Path(__file__).parent
COMMANDS = ("hadoop", "hdfs", "yarn", "mapred")
LIBRARIES = "share/hadoop/tools/lib"
CONFIGURATION = "etc/hadoop"
MIN_JAVA_VERSION = 25


def check_toolchain() -> str | None:
    """Return an error message if the JDK or Maven is missing, or if the JDK is too old."""
    requirement = f"the local cluster needs JDK {MIN_JAVA_VERSION} or later, and Maven"
    if missing := [tool for tool in ("java", "mvn") if not shutil.which(tool)]:
        return f"{requirement}; not on PATH: {', '.join(missing)}"
    if not Path(java_home := get_java_home(), "bin/javac").exists():
        return f"{requirement}; {java_home} has no bin/javac. Set JAVA_HOME to a JDK"
    release = Path(java_home, "release").read_text()
    [major_version] = re.findall(r'^JAVA_VERSION="(\d+)', release, re.MULTILINE)
    if int(major_version) < MIN_JAVA_VERSION:
        return f"{requirement}; {java_home} is JDK {major_version}. Set JAVA_HOME to a newer one"
    return None


def get_java_home() -> str:
    return os.environ.get("JAVA_HOME") or str(Path(shutil.which("java") or "").resolve().parents[1])


def get_java_fingerprint() -> str:
    """Return a hash of the JDK's release, for the cache keys of files that depend on it."""
    return hashlib.sha256(Path(get_java_home(), "release").read_bytes()).hexdigest()[:12]


def install_distribution(home: Path) -> None:
    """Give `home` the files of an unpacked Hadoop release, except for layout.xml."""
    (home / LIBRARIES).parent.mkdir(parents=True, exist_ok=True)
    replace_symlink(home / LIBRARIES, _get_jar_directory())
    (home / "bin").mkdir(exist_ok=True)
    for command in COMMANDS:
        shutil.copy(SOURCE_DIRECTORY / "launcher.sh", home / "bin" / command)
    shutil.copytree(SOURCE_DIRECTORY / "conf", home / CONFIGURATION, dirs_exist_ok=True)
    # The HDFS daemons require these directories for their web pages. WebHDFS works with empty ones.
    for name in ("hdfs", "datanode", "static"):
        (home / CONFIGURATION / "webapps" / name).mkdir(parents=True, exist_ok=True)


def replace_symlink(link: Path, target: Path) -> None:
    link.unlink(missing_ok=True)
    link.symlink_to(target)


def _get_jar_directory() -> Path:
    """The jars are downloaded once for all of this user's clusters."""
    pom = SOURCE_DIRECTORY / "pom.xml"
    version = hashlib.sha256(pom.read_bytes()).hexdigest()[:12]
    return get_or_create_cached(f"hadoop-{version}", lambda path: _download_jars(pom, path))


def _download_jars(pom: Path, path: Path) -> None:
    goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={path}"]
    maven = subprocess.run(["mvn", "-q", "-B", "-f", pom, *goal], capture_output=True, text=True)
    if maven.returncode:
        raise IncommonError(f"Maven could not download Hadoop:\n{maven.stdout[-2000:]}")
