"""docker-compose.yaml's services on test hosts: the part of Compose that needs no engine.

Each has its own command, environment, host name, volumes and health check, and an ordinary user.
This machine's programs replace the images, in the layout of docker/Dockerfile.
"""

import json
import os
import re
import shlex
import shutil
import sys
import time
from graphlib import TopologicalSorter
from pathlib import Path
from urllib.parse import quote

import pytest

from cluster.distribution import CONFIGURATION
from incommon.catalog.identity import DEFAULT_DAG_ID
from incommon.config_loader import make_settings
from incommon.engines.hadoop.archive import get_default_archive
from tests.integration.hadoop.test_compose import SERVICES, make_env
from tests.support.fixtures.airflow import CHECKOUT, TIMEOUT_SECONDS, Project
from tests.support.hosts import software
from tests.support.hosts.network import PATH, UID, Network, require_programs

pytestmark = pytest.mark.long

POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
# What the entry point of PostgreSQL's image does on an empty volume.
POSTGRES_ENTRY = """\
set -e
export PGDATA=/var/lib/postgresql/data
initdb --username "$POSTGRES_USER" --pwfile <(echo "$POSTGRES_PASSWORD")
echo "host all all all scram-sha-256" >> $PGDATA/pg_hba.conf
echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
exec postgres -h '*'
"""


def get_image_environment(target, path):
    """Return the ENV of a stage of the Dockerfile, whose base image has `path`."""
    text = (CHECKOUT / "docker/Dockerfile").read_text().replace("\\\n", "")
    stage = text.partition(f" AS {target}\n")[2].partition("\nFROM ")[0]
    arguments = " ".join(re.findall(r"^ENV (.*)", stage, re.MULTILINE)).replace("$PATH", path)
    return dict(word.split("=", 1) for word in arguments.split())


class Compose:
    def __init__(self, network):
        self.network, self.directory, self.processes = network, network.directory, {}
        self.secrets = make_env(self.directory)
        self.hadoop = software.install_hadoop(self.directory / "hadoop")
        shutil.copy(CHECKOUT / "docker/layout.xml", self.directory / "hadoop" / CONFIGURATION)

    def start_services(self):
        dependencies = {name: service.get("depends_on", {}) for name, service in SERVICES.items()}
        ready_names = set()
        for name in TopologicalSorter(dependencies).static_order():
            for other in dependencies[name].keys() - ready_names:
                self._wait_for_service(other)
                ready_names.add(other)
            self._start_service(name, SERVICES[name])
        for name in SERVICES.keys() - ready_names:
            self._wait_for_service(name)

    def _start_service(self, name, service):
        assert service.get("hostname", name) == name
        command = service.get("command", [])
        arguments = shlex.split(command) if isinstance(command, str) else command
        create_host = getattr(self, f"_create_{service.get('build', {}).get('target', name)}_host")
        host, arguments = create_host(
            name, self._create_mounts(service), [*map(self._expand_variables, arguments)]
        )
        host.environment |= {
            k: self._expand_variables(v) for k, v in service.get("environment", {}).items()
        }
        self.processes[name] = host.start("service", *arguments)

    def _create_postgres_host(self, name, mounts, _arguments):
        environment = {"PATH": f"{POSTGRES}:{PATH}"}
        host = self.network.add_host(name, "postgres", environment=environment, **mounts)
        host.create_user_directory("/var/run/postgresql")
        return host, ["bash", "-c", POSTGRES_ENTRY]

    def _create_hadoop_host(self, name, mounts, arguments):
        environment = get_image_environment("hadoop", PATH)
        mounts["shared"] |= self.hadoop | software.PYTHON | {"/usr/local": sys.base_prefix}
        host = self.network.add_host(name, "incommon", environment=environment, **mounts)
        host.create_user_directory("/data")
        return host, arguments

    def _create_airflow_host(self, name, mounts, arguments):
        environment = get_image_environment("airflow", f"{sys.prefix}/bin:{PATH}")
        mounts["shared"] |= self.hadoop | software.INCOMMON
        mounts["shared"]["/opt/airflow/nodes.tar.gz"] = get_default_archive()
        host = self.network.add_host(name, "airflow", environment=environment, **mounts)
        host.resolve_path("/opt/airflow/dags").mkdir()
        for file in CHECKOUT.glob("dags/*.py"):
            shutil.copy(file, host.resolve_path("/opt/airflow/dags"))
        host.create_user_directory("/opt/airflow")
        software.copy_kernel_cache(host)
        # As Airflow's image has it: its home, its working directory and its entry point.
        host.environment["AIRFLOW_HOME"] = host.home = "/opt/airflow"
        return host, arguments if arguments[0] == "bash" else ["airflow", *arguments]

    def _create_mounts(self, service):
        mounts = {"shared": {}, "volumes": {}}
        for source, target, *mode in (volume.split(":") for volume in service.get("volumes", ())):
            directory = self.directory / ("" if source.startswith(".") else "volumes") / source
            if not directory.exists():
                directory.mkdir(parents=True)
                os.chown(directory, UID, UID)
            mounts["shared" if mode == ["ro"] else "volumes"][target] = directory
        return mounts

    def _expand_variables(self, text):
        return re.sub(r"\$\$|\$\{(\w+)[^}]*\}", lambda m: self.secrets[m[1]] if m[1] else "$", text)

    def _wait_for_service(self, name):
        """Wait until it is healthy or, if it has no health check, until it has succeeded."""
        host, process = self.network.hosts[name], self.processes[name]
        if not (check := SERVICES[name].get("healthcheck")):
            assert process.wait(TIMEOUT_SECONDS) == 0, host.read_log("service")[-3000:]
            return
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while host.try_run("sh", "-c", check["test"]).returncode:
            assert process.poll() is None, host.read_log("service")[-3000:]
            assert time.monotonic() < deadline, f"{name} is not healthy"
            time.sleep(3)


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    require_programs("curl procps", "curl", "ps")
    if not POSTGRES:
        pytest.skip("needs PostgreSQL: apt-get install postgresql")
    with Network(tmp_path_factory.mktemp("compose"), SERVICES) as network:
        compose = Compose(network)
        compose.start_services()
        yield compose


@pytest.fixture(scope="module")
def call_api(compose):
    """Call the API server from another host, logged in as the docs describe."""

    def call_api(path, body=None):
        body_options = ["--json", json.dumps(body)] if body else []
        curl = ["curl", "--silent", "--fail-with-body", *login, *body_options]
        return json.loads(compose.network.hosts["postgres"].run(*curl, f"api-server:8080/{path}"))

    login = []
    admin = {"username": "admin", "password": compose.secrets["AIRFLOW_ADMIN_PASSWORD"]}
    login += ["--oauth2-bearer", call_api("auth/token", admin)["access_token"]]
    return call_api


def test_the_doctor_passes(compose):
    output = compose.network.hosts["scheduler"].run("incommon", "doctor")
    assert "as incommon" in output and "ok       tiny job" in output


def test_a_day_gives_the_local_rows(compose, call_api, local_day, assert_local_rows):
    for log in local_day.inbox.iterdir():
        os.utime(shutil.copy(log, compose.directory / "inbox"), (0, 0))  # past the quiet period
    runs = f"api/v2/dags/{DEFAULT_DAG_ID}/dagRuns"
    run = call_api(runs, {"logical_date": None, "conf": {"date": "2015-08-01"}})
    url, deadline = f"{runs}/{quote(run['dag_run_id'])}", time.monotonic() + 3 * TIMEOUT_SECONDS
    while (state := call_api(url)["state"]) in (
        "queued",
        "running",
    ) and time.monotonic() < deadline:
        time.sleep(3)
    assert state == "success", f"the tasks' logs are in {compose.directory}/volumes"

    scheduler = compose.network.hosts["scheduler"]
    scheduler.run("hadoop", "fs", "-get", scheduler.environment["INCOMMON_ROOT"], "/tmp/warehouse")
    assert_local_rows(Project(scheduler.resolve_path("/tmp")), make_settings().jobs)
    # The API server shows a log that another service wrote.
    log = call_api(f"{url}/taskInstances/resolve_date/logs/1")
    assert "2015-08-01 in" in json.dumps(log["content"])
