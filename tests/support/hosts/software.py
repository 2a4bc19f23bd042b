"""What is installed on test hosts: Hadoop, a bare Python, or incommon."""

import shutil
import sys
from pathlib import Path

import pytest

from cluster import distribution
from cluster.jvm import CLASS_ARCHIVE, get_archive_name
from incommon.jit import object_files
from incommon.local_files import get_cache_directory
from tests.support.fixtures.airflow import CHECKOUT

HADOOP_HOME = Path("/opt/hadoop")


def map_to_same_paths(*paths):
    return {str(path): path for path in paths}


PYTHON = map_to_same_paths(sys.base_prefix)
INCOMMON = PYTHON | map_to_same_paths(sys.prefix, CHECKOUT)


def install_hadoop(directory):
    """Install into `directory` like `make cluster`, and return the paths that a host must mount."""
    if reason := distribution.check_toolchain():
        pytest.skip(reason)
    distribution.install_distribution(directory)
    shared = {HADOOP_HOME: directory, "/opt/java": distribution.get_java_home()}
    # If a local cluster has made it, every JVM starts faster.
    if (classes := get_cache_directory() / get_archive_name(directory)).exists():
        (directory / CLASS_ARCHIVE).symlink_to(classes)
        shared |= map_to_same_paths(classes)
    return shared | map_to_same_paths((directory / distribution.LIBRARIES).resolve())


def copy_kernel_cache(host):
    """Copy this machine's compiled kernels to a host that runs incommon itself."""
    temporary_files = shutil.ignore_patterns(".*")
    target = host.resolve_path(f"{host.home}/.cache/incommon/kernels")
    shutil.copytree(object_files.get_cache_directory(), target, ignore=temporary_files)
    host.create_user_directory(host.home)
