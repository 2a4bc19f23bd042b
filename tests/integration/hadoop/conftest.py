import os
import sys
from pathlib import Path

import pytest

from incommon.engines.hadoop.pack import PYTHON_VERSIONS, resolve_platform


@pytest.fixture(scope="session")
def other_python():
    """An interpreter of another minor version, from PATH, uv or pyenv."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for version in reversed(PYTHON_VERSIONS):
        if not sys.version.startswith(version):
            installed = next(pyenv.glob(f"versions/{version}.*/bin/python3"), None)
            target = resolve_platform(str(installed or version))
            if target.interpreter:
                return target
    pytest.skip(f"there is no second Python among {PYTHON_VERSIONS}")
