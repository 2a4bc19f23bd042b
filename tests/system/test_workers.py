"""The DAG on three workers with Hadoop's stock settings, while hosts die or are disconnected."""

import re
import time
import uuid

import pytest

from incommon.jobs import Job
from tests.support.configuration import get_job
from tests.support.fixtures.airflow import wait_until
from tests.support.hosts.hadoop import HDFS_HOME, LOGIN, Hadoop, list_host_names
from tests.support.hosts.network import Network

pytestmark = pytest.mark.long
RUN_TIMEOUT_SECONDS = 3600


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory, local_day):
    with Network(tmp_path_factory.mktemp("hosts"), list_host_names(workers=3)) as network:
        hadoop = Hadoop(network)
        hadoop.copy_project(local_day)
        hadoop.start()
        yield hadoop


class BackgroundRun:
    """`incommon run` in the background, on a new root."""

    def __init__(self, hadoop, *options):
        hadoop.restart_workers()
        self.hadoop, self.name = hadoop, uuid.uuid4().hex[:8]
        self.root = f"{HDFS_HOME}/{self.name}"
        self._earlier_applications = {
            file.name for _, file in hadoop.find_container_files("logs/*")
        }
        # With one reducer, a small job would run in its master and shuffle nothing.
        command = ["incommon", "run", "20150801", "--root", self.root, "--reducers", "2", *options]
        self._process = hadoop.client.start(self.name, *command)

    @property
    def report(self):
        return self.hadoop.client.read_log(self.name)

    def wait_until(self, condition, description):
        def check_condition():
            assert self._process.poll() is None, (
                f"the run ended before {description}:\n{self.report}"
            )
            return condition()

        return wait_until(check_condition, description, RUN_TIMEOUT_SECONDS)

    def wait_for_request(self, command, path):
        """Return the first worker that the NameNode's audit log shows with such a request."""
        workers = {worker.address: worker for worker in self.hadoop.workers}
        request = re.compile(
            rf"ip=\S*/({'|'.join(workers)})\tcmd={command}\tsrc=\S*/{self.name}/{path}"
        )
        match = self.wait_until(
            lambda: request.search(self.hadoop.master.read_log("namenode")), path
        )
        return workers[match[1]]

    def wait_for_shuffle(self):
        """Wait for a reducer to start. Return a pattern for the map output, and its worker."""

        def find_map_output():
            for _, log in self.hadoop.find_container_files("logs/*/*/syslog.shuffle"):
                if (application := log.parts[-3]) not in self._earlier_applications:
                    pattern = f"nm-local-dir/usercache/*/appcache/{application}/output/*_m_*"
                    return pattern, self.hadoop.find_container_files(pattern)[0][0]
            return None

        return self.wait_until(find_map_output, "a shuffle")

    def wait_for_output(self):
        assert self._process.wait(RUN_TIMEOUT_SECONDS) == 0, self.report
        stderr_texts = [
            file.read_text() for _, file in self.hadoop.find_container_files("logs/*/*/stderr")
        ]
        assert any("Simulating an older processor" in text for text in stderr_texts)
        assert not any("Compiling" in text for text in stderr_texts)
        return self.hadoop.download_root(self.root)


def test_every_job_gives_the_local_rows(hadoop, assert_local_rows):
    # The minimum memory that the settings allow also gives the minimum address space.
    run = BackgroundRun(hadoop, "--task-memory-mb", "1024")
    assert_local_rows(run.wait_for_output())
    assert "failed" not in run.report and "retried" not in run.report
    parts = hadoop.run_fs("-stat", "%u %r", f"{run.root}/*/meta/*/part-*").splitlines()
    assert run.report.count("application_") >= 2 + sum(len(get_job(job).step_names) for job in Job)
    assert parts == [f"{LOGIN} 3"] * 2 * len(Job)


def test_a_reducer_has_enough_memory_to_write_parquet(hadoop, assert_local_rows_in_parquet):
    assert_local_rows_in_parquet(hadoop)


def test_a_host_may_die_while_a_log_is_copied_through_it(hadoop, assert_local_rows):
    run = BackgroundRun(hadoop, "--jobs", Job.PICTURE_RELATIONS)
    run.wait_for_request("create", r"\w+/work/").kill()
    assert_local_rows(run.wait_for_output(), [Job.PICTURE_RELATIONS])


def test_a_host_may_die_while_it_stages_a_split(hadoop, assert_local_rows):
    run = BackgroundRun(hadoop)
    run.wait_for_request("open", r"\w+/work/[^/]+/stage/input-\d+\t.*proto=rpc").kill()
    assert_local_rows(run.wait_for_output())


def test_a_host_may_die_during_a_shuffle(hadoop, assert_local_rows):
    run = BackgroundRun(hadoop)
    map_output, worker = run.wait_for_shuffle()
    worker.kill()
    assert_local_rows(run.wait_for_output())
    # Another worker has recomputed the map output.
    assert {host for host, _ in hadoop.find_container_files(map_output)} > {worker}


def test_a_host_may_die_during_the_checks(hadoop, assert_local_rows):
    run = BackgroundRun(hadoop)
    run.wait_for_request("open", r"\w+/work/[^/]+/output/part-").kill()
    assert_local_rows(run.wait_for_output())


def test_a_host_may_be_disconnected_for_a_minute(hadoop, assert_local_rows):
    run = BackgroundRun(hadoop)
    _, worker = run.wait_for_shuffle()
    with worker.disconnect():
        assert worker.try_run("curl", "--max-time", "2", "http://master:9870").returncode
        time.sleep(60)
    assert_local_rows(run.wait_for_output())
