import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("brief", settings.get_profile("seeded"), max_examples=20)
settings.load_profile("seeded")

REAL_FILES = Path(__file__).parents[2] / "shared" / "data"


def pytest_configure():
    """A shell that is set up for a cluster must not point the tests at it."""
    for name in [name for name in os.environ if name.startswith(("INCOMMON_", "AWS_"))]:
        del os.environ[name]
    # Port 1 is closed, so a test that forgets the local S3 server contacts no other.
    os.environ.update(AWS_ENDPOINT_URL="http://127.0.0.1:1", AWS_EC2_METADATA_DISABLED="true")


@pytest.fixture(scope="session", autouse=True)
def isolate_airflow_home(tmp_path_factory):
    """A rollback must not send its asset event to the developer's own Airflow."""
    os.environ["AIRFLOW_HOME"] = str(tmp_path_factory.mktemp("home") / "airflow")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of the processes that run the tests, only one starts Hadoop, and one takes each module."""
    for item in items:
        on_hadoop = item.get_closest_marker("cluster") or item.path.parent.name == "system"
        item.add_marker(pytest.mark.xdist_group("hadoop" if on_hadoop else item.module.__name__))


def require_shared_data(path):
    """Skip the current test if `path` is missing, or fail it in CI, which must run every test."""
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"shared data is missing: {path}")


@pytest.fixture(scope="session")
def real_files():
    require_shared_data(REAL_FILES)
    return REAL_FILES
