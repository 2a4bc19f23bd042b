"""Plain pip, outside the checkout and with no compiler, gives a working `incommon demo`."""

import os
import shutil
import subprocess
import sys
from itertools import product

import pytest

from incommon.engines.hadoop.pack import resolve_platform
from incommon.jobs import Job
from tests.support.configuration import get_job
from tests.support.fixtures.airflow import CHECKOUT

pytestmark = pytest.mark.long


def find_interpreter(version):
    return resolve_platform(version).interpreter or pytest.skip(
        f"Python {version} is not installed"
    )


def build_requirement(source, directory):
    """Return pip's argument. Both kinds contain only committed files."""
    if source == "git":
        return f"git+{CHECKOUT.as_uri()}"
    subprocess.run(["git", "clone", "--quiet", CHECKOUT, directory / "clone"], check=True)
    subprocess.run(
        [sys.executable, "-m", "build", "-o", directory, directory / "clone"], check=True
    )
    return next(directory.glob("*.whl"))


@pytest.mark.parametrize(("version", "source"), list(product(["3.14", "3.15"], ["git", "wheel"])))
def test_the_demo_works_after_a_plain_install(tmp_path, version, source):
    subprocess.run([find_interpreter(version), "-m", "venv", tmp_path / "venv"], check=True)
    bin_directory = tmp_path / "venv" / "bin"
    (bin_directory / "git").symlink_to(shutil.which("git"))
    # Nothing but the new environment and git is on the path, so no compiler is.
    run_options = {"cwd": tmp_path, "env": os.environ | {"PATH": str(bin_directory)}, "text": True}
    subprocess.run(
        [bin_directory / "pip", "install", "-q", build_requirement(source, tmp_path)],
        check=True,
        **run_options,
    )

    output = subprocess.check_output([bin_directory / "incommon", "demo"], **run_options)

    assert all(f"{get_job(job).title}: " in output for job in Job)
    assert len(list(tmp_path.glob("incommon-demo/warehouse/*/meta/????????/_SUCCESS"))) == 7 * len(
        Job
    )
    shutil.rmtree(tmp_path / "venv")
