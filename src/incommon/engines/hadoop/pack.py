"""Builds the archive that gives cluster nodes their Python packages.

python         the launcher: a script that starts the node's interpreter with these packages
packages/      incommon with its compiled kernels, mr_jobs, and the libraries that tasks import
interpreter/   only for nodes that have no suitable Python
"""

import asyncio
import hashlib
import importlib.metadata
import importlib.resources
import logging
import platform
import re
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from incommon.engines.hadoop.programs import run_command
from incommon.errors import Refusal, RetryableError
from incommon.local_files import replace_atomically

log = logging.getLogger(__name__)

# The oldest system that a node may run. It matches the manylinux_2_28 wheels in the archive.
NODE_SYSTEM = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}
# Paths in conda-forge's build that no task uses. Its executable links libpython statically.
UNUSED_INTERPRETER_PATHS = (
    *("conda-meta", "include", "share/man", "share/terminfo", "lib/terminfo", "lib/libpython*"),
    "lib/*.a",
    *(f"lib/python3.*/{name}" for name in ("config-*", "ensurepip", "idlelib", "test")),
)
PYTHON_VERSIONS = ("3.14", "3.15")
SOURCE_PACKAGES = {n: Path(str(importlib.resources.files(n))) for n in ("incommon", "mr_jobs")}
UNUSED_PACKAGE_PATHS = (
    *("bin", "*/tests", "*/*/tests", "*/*/*/tests", "**/*.pyi", "**/*.a"),
    *("mrjob/examples", "pyarrow/include", "pyarrow/*flight*"),
)

LAUNCHER = """\
#!/bin/sh
if [ "${{WANTED_JOBS:-{digest}}}" != {digest} ]; then
    echo "incommon: the archive holds another version of the jobs. Run incommon pack again" >&2
    exit 1
fi
# Hadoop reads the task's records from stdout, so nothing else may write to that pipe.
[ "${{TASK_OUTPUT_FD:-}}" != 3 ] || exec 3>&1 1>&2
archive=$(cd "$(dirname "$0")" && pwd -P)
export ARCHIVE_PYTHON='{version} on {machine}' PYTHONPATH="$archive/packages" PYTHONNOUSERSITE=1
export SETUPTOOLS_USE_DISTUTILS=stdlib OPENBLAS_NUM_THREADS=1 ARROW_DEFAULT_MEMORY_POOL=system
included="$archive/interpreter/bin/python3"
for python in ${{NODE_PYTHON:+"$NODE_PYTHON"}} "$included" python{version} python3; do
    if command -v "$python" >/dev/null; then exec "$python" "$@"; fi
    [ -z "${{NODE_PYTHON:-}}" ] || break
done
echo "incommon: the node $(uname -n) has no $python. Set node_python to its Python {version}," \\
    "or run incommon pack --interpreter to include one in the archive" >&2
exit 1
"""


@dataclass(frozen=True)
class NodePlatform:
    """The nodes' Python and processor. `interpreter` is that Python on this machine, if any."""

    version: str
    machine: str
    interpreter: str | None


def resolve_platform(python: str | None = None, machine: str | None = None) -> NodePlatform:
    """`python` is a version or an interpreter's path. Both default to those of this process."""
    interpreter: str | None = python or sys.executable
    if python and re.fullmatch(r"\d+\.\d+", python):
        version, interpreter = python, _find_interpreter(python)
    elif interpreter and shutil.which(interpreter):
        code = "import sys; print('%d.%d' % sys.version_info[:2])"
        version = run_command(interpreter, "-c", code).strip()
    else:
        raise Refusal(f"{python} is neither a version such as 3.14 nor a Python on this machine")
    if version not in PYTHON_VERSIONS:
        raise Refusal(
            f"the jobs need Python {' or '.join(PYTHON_VERSIONS)}, not {version}. "
            "For nodes that have neither, run incommon pack --interpreter"
        )
    return NodePlatform(version, machine or platform.machine(), interpreter)


def get_requirements() -> list[str]:
    """Pin the versions that are installed here, so that both engines run the same code."""
    get_version = importlib.metadata.version
    pinned = ("llvmlite", "mmh3", "mrjob", "msgspec", "numba", "pyarrow")
    # This numpy may have no wheel for the nodes. mrjob imports distutils and pipes.
    others = [f"numpy<={get_version('numpy')}", "standard-distutils", "standard-pipes"]
    return [f"{name}=={get_version(name)}" for name in pinned] + others


def compute_source_digest() -> str:
    """Identify this version of the code. One version may misread what another has staged."""
    files = [file for package in SOURCE_PACKAGES.values() for file in sorted(package.rglob("*.py"))]
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:16]


def build_archive(archive: Path, target: NodePlatform, download_python: bool = False) -> None:
    """With `download_python`, include conda-forge's Python, so that the nodes need none."""
    with tempfile.TemporaryDirectory(prefix="incommon-pack-") as directory:
        if download_python:
            prefix = Path(directory, "interpreter")
            download_interpreter(prefix, target.version, target.machine)
            _delete_matches(prefix, UNUSED_INTERPRETER_PATHS)
            if target.machine == platform.machine() and sys.platform == "linux":
                target = replace(target, interpreter=str(prefix / "bin/python3"))
            # The installed bytecode is stale, and a task cannot write to the archive to refresh it.
            _compile_bytecode(prefix / f"lib/python{target.version}", target)
        _complete_archive(Path(directory), archive, target)


def build_archive_with_local_interpreter(archive: Path, source: Path) -> NodePlatform:
    """Include the relocatable Python at `source`, a directory or a tar file."""
    with tempfile.TemporaryDirectory(prefix="incommon-pack-") as directory:
        _copy_interpreter(Path(directory, "interpreter"), source)
        target = resolve_platform(f"{directory}/interpreter/bin/python3")
        _complete_archive(Path(directory), archive, target)
    return target


def _find_interpreter(version: str) -> str | None:
    try:
        return _run_uv("python", "find", "--no-python-downloads", "--no-project", version).strip()
    except RetryableError:
        return None


def _run_uv(*arguments: str | Path) -> str:
    return run_command(sys.executable, "-m", "uv", *arguments)


def _complete_archive(directory: Path, archive: Path, target: NodePlatform) -> None:
    """Add the packages and the launcher to `directory`, and compress it into `archive`."""
    packages, launcher = directory / "packages", directory / "python"
    log.info("Fetching packages for Python %s on %s", target.version, target.machine)
    _install_libraries(packages, target)
    generated_files = shutil.ignore_patterns("__pycache__", "compiled")
    for name, source in SOURCE_PACKAGES.items():
        shutil.copytree(source, packages / name, ignore=generated_files)
    shutil.copy(Path(__file__).with_name("node_guard.py"), packages / "sitecustomize.py")
    launcher.write_text(LAUNCHER.format(digest=compute_source_digest(), **vars(target)))
    launcher.chmod(0o755)
    _compile_bytecode(packages, target)
    log.info("Compiling the kernels for the nodes")
    # Without -P, a checkout in the working directory would be compiled instead.
    compiled = packages / "incommon/jit/compiled"
    run_command(sys.executable, "-P", "-m", "mr_jobs.precompile", compiled, target.machine)
    log.info("Compressing the archive")
    # Higher levels take twice as long to save a few percent.
    with replace_atomically(archive) as file, tarfile.open(file, "w:gz", compresslevel=4) as tar:
        for path in sorted(directory.iterdir()):
            tar.add(path, path.name, filter=_make_world_readable)


def _compile_bytecode(directory: Path, target: NodePlatform) -> None:
    if target.interpreter:
        options = ("-q", "-f", "-j0", "--invalidation-mode", "unchecked-hash")
        run_command(target.interpreter, "-m", "compileall", *options, directory)


def _install_libraries(packages: Path, target: NodePlatform) -> None:
    try:
        _run_uv(
            *("pip", "install", "--quiet", "--only-binary=:all:", "--link-mode=copy"),
            f"--python={sys.executable}",
            f"--python-version={target.version}",
            f"--python-platform={target.machine}-manylinux_2_28",
            f"--target={packages}",
            *get_requirements(),
        )
    except RetryableError as error:
        raise RetryableError(
            "the nodes' packages could not be fetched. That needs incommon's hadoop extra and a "
            f"package index; or run incommon pack elsewhere, and set archive.\n{error}"
        ) from None
    _delete_matches(packages, UNUSED_PACKAGE_PATHS)


def _delete_matches(directory: Path, patterns: Iterable[str]) -> None:
    for path in [match for pattern in patterns for match in directory.glob(pattern)]:
        if path.is_dir(follow_symlinks=False):
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _make_world_readable(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mtime = int(member.mtime)  # a fraction would cost each file an extended header
    return member


def download_interpreter(prefix: Path, version: str, machine: str) -> None:
    """Install conda-forge's Python `version` for Linux on `machine` into the directory `prefix`."""
    log.info("Downloading Python %s for %s from conda-forge", version, machine)
    try:
        asyncio.run(_install_from_conda_forge(prefix, version, machine))
    except Exception as error:  # rattler's exceptions have no other base class
        raise RetryableError(
            f"Python {version} for {machine} could not be downloaded. That needs incommon's hadoop "
            "extra and access to conda-forge. To use a local copy, pass --interpreter PATH.\n"
            f"{error}"
        ) from None


async def _install_from_conda_forge(prefix: Path, version: str, machine: str) -> None:
    import rattler  # type: ignore[import-not-found, unused-ignore]  # in the hadoop extra

    subdir = rattler.Subdir("linux-64" if machine == "x86_64" else f"linux-{machine}")
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(number), rattler.BuildString("0")
        )
        for name, number in NODE_SYSTEM.items()
    ]
    # The build string excludes the free-threaded variant, which needs other wheels.
    spec = f"python {version}.* *_cp{version.replace('.', '')}"
    records = await rattler.solve(
        ["conda-forge"], [spec], platforms=[subdir, "noarch"], virtual_packages=system
    )
    await rattler.install(records, prefix, platform=subdir, show_progress=False)


def _copy_interpreter(prefix: Path, source: Path) -> None:
    """Copy `source`, a directory or a tar file with bin/python3, into the directory `prefix`."""
    if (source / "bin/python3").exists():
        shutil.copytree(source, prefix, symlinks=True)
    elif source.is_file():
        prefix.mkdir()
        run_command("tar", "-xf", source, "-C", prefix)
    if not (prefix / "bin/python3").exists() or (prefix / "pyvenv.cfg").exists():
        raise Refusal(f"{source} is not a complete Python installation with bin/python3")
