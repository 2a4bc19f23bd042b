"""Options and cached files for the cluster's JVMs.

Class data sharing: a short job spends most of its time loading classes, in the client, the
application master and each task. Java maps them from an archive instead, which is built from the
classes that a sample job loads.

The loopback agent: Hadoop has no setting for the bind address of the shuffle service or of an
application master, so `Loopback.java` rewrites it.
"""

import hashlib
import tempfile
import uuid
import zipfile
from collections.abc import Callable
from pathlib import Path

from cluster.distribution import (
    LIBRARIES,
    SOURCE_DIRECTORY,
    get_java_fingerprint,
    get_java_home,
    replace_symlink,
)
from incommon.engines.hadoop.programs import run_command
from incommon.local_files import get_or_create_cached

CLASS_ARCHIVE = "classes.jsa"
AGENT_SOURCE = SOURCE_DIRECTORY / "Loopback.java"
AGENT_MANIFEST = "Premain-Class: Loopback\nCan-Retransform-Classes: true\n"
# The properties whose JVM options precede those of each job.
MASTER_OPTIONS = "yarn.app.mapreduce.am.admin-command-opts"
ADMIN_OPTIONS = (
    MASTER_OPTIONS,
    "mapreduce.admin.map.child.java.opts",
    "mapreduce.admin.reduce.child.java.opts",
)


def get_container_options(home: Path) -> dict[str, str]:
    """Java uses the archive only if the class path starts with the jars that it was built from."""
    options = f"-XX:SharedArchiveFile={home / CLASS_ARCHIVE} -cp {home / LIBRARIES}/*:$CLASSPATH"
    return dict.fromkeys(ADMIN_OPTIONS, options)


def add_loopback_options(home: Path, options: dict[str, str]) -> dict[str, str]:
    """Return the containers' `options`, extended to bind a master's ports to loopback."""
    options = {name: f"-Djava.net.preferIPv4Stack=true {value}" for name, value in options.items()}
    return options | {MASTER_OPTIONS: f"{options[MASTER_OPTIONS]} {get_agent_option(home)}"}


def get_agent_option(home: Path) -> str:
    return f"-javaagent:{home}/loopback.jar"


def install_agent(home: Path) -> None:
    version = hashlib.sha256(AGENT_SOURCE.read_bytes()).hexdigest()[:12]
    jar = get_or_create_cached(f"loopback-{version}-{get_java_fingerprint()}.jar", _compile_agent)
    replace_symlink(home / "loopback.jar", jar)


def _compile_agent(jar_path: Path) -> None:
    with tempfile.TemporaryDirectory() as classes, zipfile.ZipFile(jar_path, "w") as jar:
        run_command(f"{get_java_home()}/bin/javac", "-d", classes, AGENT_SOURCE)
        jar.writestr("META-INF/MANIFEST.MF", AGENT_MANIFEST)
        for file in Path(classes).iterdir():
            jar.write(file, file.name)


def get_archive_name(home: Path) -> str:
    return f"{(home / LIBRARIES).resolve().name}-{get_java_fingerprint()}.jsa"


def install_class_archive(home: Path, run_client: Callable[..., str]) -> None:
    """Link the archive into a running cluster. Only this user's first cluster builds it."""
    name = get_archive_name(home)
    archive = get_or_create_cached(name, lambda path: _build_archive(path, home, run_client))
    replace_symlink(home / CLASS_ARCHIVE, archive)


def _build_archive(archive: Path, home: Path, run_client: Callable[..., str]) -> None:
    jars = (home / LIBRARIES).resolve()
    with tempfile.TemporaryDirectory() as directory:
        _run_sample_job(directory, home, run_client)
        lists = (file.read_text().splitlines() for file in sorted(Path(directory).glob("*.list")))
        # Recent JDKs number the classes, and each list restarts at 0.
        classes = dict.fromkeys(line.split(" id: ")[0] for lines in lists for line in lines)
        Path(directory, "classes").write_text("\n".join(classes) + "\n")
        files = (f"-XX:SharedClassListFile={directory}/classes", f"-XX:SharedArchiveFile={archive}")
        run_client(f"{get_java_home()}/bin/java", "-Xshare:dump", *files, "-cp", f"{jars}/*")


def _run_sample_job(directory: str, home: Path, run_client: Callable[..., str]) -> None:
    """Each JVM writes the names of the classes that it loads to a file in `directory`."""
    dump_option = f"-XX:DumpLoadedClassList={directory}/%p.list"
    options = add_loopback_options(home, dict.fromkeys(ADMIN_OPTIONS, dump_option))
    prefix = f"/sample-{uuid.uuid4().hex}"
    run_client("hadoop", "fs", "-put", __file__, f"{prefix}-input")
    run_client(
        *("env", f"HADOOP_CLIENT_OPTS={dump_option}"),
        *("hadoop", "jar", str(next((home / LIBRARIES).glob("hadoop-streaming-*.jar")))),
        *(f"-D{name}={value}" for name, value in options.items()),
        *("-input", f"{prefix}-input", "-output", f"{prefix}-output"),
        *("-mapper", "cat", "-reducer", "cat"),
    )
    run_client("hadoop", "fs", "-rm", "-r", f"{prefix}-*")
