"""`doctor` and `pack`: the commands that prepare a cluster."""

import argparse
import sys
from pathlib import Path

from incommon.cli.command import WRITING_ROOT, Command
from incommon.config.cluster import ClusterOptions
from incommon.config.settings import Settings
from incommon.errors import Refusal

DOCTOR = """\
Checks that this machine can reach and use the cluster: HDFS, the hadoop client, the streaming
jar, the nodes' archive and a tiny job on the nodes. Prints how to fix each failure.

It connects and logs in as the DAG does: with the Airflow connection, or else with webhdfs_urls.
"""
PACK = """\
Builds the archive that gives cluster nodes their Python packages. Each run can build one for
this machine's Python, so this is needed only if nodes differ, or runs have no package index.

  incommon pack --interpreter                      nodes without Python 3.14 or 3.15
  incommon pack --python 3.15 --platform aarch64   nodes with another version or processor

Then set archive to the file. Pack again after upgrading incommon.
"""


def _enable_progress_logging() -> None:
    import logging

    logger = logging.getLogger("incommon.engines.hadoop")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False  # Airflow, once imported, would print each line again


def _run_doctor(_arguments: argparse.Namespace, settings: Settings) -> None:
    from incommon.engines.hadoop.doctor import run_diagnostics
    from incommon_airflow.outside_tasks import open_root_through_airflow

    _enable_progress_logging()
    run_diagnostics(
        settings, lambda: open_root_through_airflow(settings), lambda line: print(line, flush=True)
    )


def _add_pack_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("incommon-nodes.tar.gz"),
        metavar="FILE",
        help="The archive. Default: %(default)s.",
    )
    parser.add_argument(
        "--python",
        metavar="VERSION",
        help="The nodes' Python version, or the path of such a Python here. Default: this one.",
    )
    parser.add_argument(
        "--platform",
        choices=("x86_64", "aarch64"),
        help="The nodes' processor; they run Linux with glibc 2.28 or later. Default: this one.",
    )
    parser.add_argument(
        "--interpreter",
        type=Path,
        nargs="?",
        const=True,
        metavar="PATH",
        help="Include a Python, downloaded from conda-forge. With PATH, include that relocatable "
        "Python instead: a directory or a tar file with bin/python3.",
    )


def _run_pack(arguments: argparse.Namespace, _settings: Settings) -> None:
    from incommon.engines.hadoop import pack

    archive = arguments.output.absolute()
    if not archive.name.endswith(".tar.gz") or not archive.parent.is_dir():
        raise Refusal(f"the output must be a .tar.gz file in an existing directory, not {archive}")
    is_local_interpreter = isinstance(arguments.interpreter, Path)
    if is_local_interpreter and (arguments.python or arguments.platform):
        raise Refusal("--interpreter PATH cannot be combined with --python or --platform")
    _enable_progress_logging()
    if is_local_interpreter:
        target = pack.build_archive_with_local_interpreter(archive, arguments.interpreter)
    else:
        target = pack.resolve_platform(arguments.python, arguments.platform)
        pack.build_archive(archive, target, download_python=bool(arguments.interpreter))
    print(
        f"Packed {archive.stat().st_size / 1e6:.0f} MB for Python {target.version} on "
        f'{target.machine}. To use it, put this in incommon.toml:\n\n    archive = "{archive}"\n',
        file=sys.stderr,
    )


COMMANDS = (
    Command(
        "doctor",
        "check that this machine can reach and use the cluster",
        DOCTOR,
        _run_doctor,
        settings=(*WRITING_ROOT, "hdfs_conn_id", *ClusterOptions.get_field_names()),
    ),
    Command(
        "pack", "build the archive for the cluster's nodes", PACK, _run_pack, _add_pack_arguments
    ),
)
