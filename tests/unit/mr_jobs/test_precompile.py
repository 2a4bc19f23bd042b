"""The archive has every kernel that the staging job's tasks call, for any input format."""

import subprocess
import sys

from tests.support.fixtures.airflow import CHECKOUT

SCRIPT = """
import sys
import pytest
from incommon.jit import object_files
from mr_jobs.precompile import call_every_kernel

call_every_kernel()
precompiled_count = len(object_files._loaded)
cases = "table_format or each_job or max_item_share or Windows or numbered or window"
assert not pytest.main(["-q", "tests/unit/engines/test_hadoop_staging.py", "-k", cases])
sys.exit(" ".join(kernel.name for kernel in object_files._loaded[precompiled_count:]) or None)
"""


def test_staging_calls_only_precompiled_kernels():
    command = [sys.executable, "-c", SCRIPT]
    result = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr + result.stdout
