"""A Hadoop on test hosts, configured like a third party's cluster.

It has a master, workers, and a client on which incommon runs. The three have different users.
"""

import shutil
import sys
import sysconfig
import uuid
import venv
from pathlib import Path
from xml.etree import ElementTree

from cluster.distribution import CONFIGURATION, LIBRARIES
from cluster.jvm import MASTER_OPTIONS, get_container_options
from incommon.engines.hadoop.archive import get_default_archive
from tests.support.fixtures.airflow import Project, wait_until
from tests.support.hosts import software
from tests.support.hosts.network import PATH
from tests.support.hosts.software import HADOOP_HOME

LOGIN = "etl"
HDFS_HOME = f"hdfs://master:8020/user/{LOGIN}"
CLASS_PATH = f"{HADOOP_HOME / LIBRARIES}/*,{HADOOP_HOME / CONFIGURATION}"
# All else is as Hadoop ships it: three replicas, the virtual-memory check, containers without a
# home, and a NameNode that takes ten minutes to declare a DataNode dead.
PROPERTIES = {
    "fs.defaultFS": "hdfs://master:8020",
    "dfs.namenode.http-address": "master:9870",
    "hadoop.tmp.dir": "/data",
    "yarn.resourcemanager.hostname": "master",
    "yarn.nodemanager.log-dirs": "/data/logs",
    "yarn.nodemanager.aux-services": "mapreduce_shuffle",
    "yarn.nodemanager.resource.memory-mb": 4096,
    "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 99.5,
    "yarn.log-aggregation-enable": "true",
    "yarn.application.classpath": CLASS_PATH,
    "mapreduce.application.classpath": CLASS_PATH,
    "mapreduce.framework.name": "yarn",
    "mapreduce.jobhistory.address": "master:10020",
    "mapreduce.jobhistory.webapp.address": "master:19888",
    "mapreduce.output.fileoutputformat.compress": "true",
    # The tests read the containers' files afterwards.
    "yarn.nodemanager.delete.debug-delay-sec": 86_400,
    # With three DataNodes, there is no fourth to replace a dead one in a write.
    "dfs.client.block.write.replace-datanode-on-failure.best-effort": "true",
    "dfs.namenode.avoid.write.stale.datanode": "true",
    # Hadoop's timeouts for a dead host, which are minutes by default.
    "yarn.nm.liveness-monitor.expiry-interval-ms": 45_000,
    "yarn.client.nodemanager-connect.max-wait-ms": 20_000,
    "yarn.resourcemanager.connect.retry-interval.ms": 2_000,
    "ipc.client.rpc-timeout.ms": 60_000,
    "dfs.client.socket-timeout": 20_000,
}
DAEMONS = {
    "namenode": ("hdfs", "NameNode RPC up at"),
    "resourcemanager": ("yarn", "Transitioned to active state"),
    "historyserver": ("mapred", "Instantiated HistoryClientService"),
    "datanode": ("hdfs", "Successfully sent block report"),
    "nodemanager": ("yarn", "Registered with ResourceManager"),
}


def list_host_names(workers):
    return ["master", "client", *(f"worker{number + 1}" for number in range(workers))]


class Hadoop:
    def __init__(self, network, properties=(), node_user="hadoop", **common):
        """`common` is what every host has: `environment`, `shared` and `etc`."""
        self.network = network
        home = network.directory / "hadoop"
        shared = software.install_hadoop(home) | common.pop("shared", {})
        _write_configuration(home, PROPERTIES | dict(properties))
        environment = {"JAVA_HOME": "/opt/java"} | common.pop("environment", {})

        def add_host(name, user, python, extra_shared):
            path = {"PATH": f"{python}/bin:{HADOOP_HOME}/bin:{PATH}"}
            options = {"environment": environment | path, "shared": shared | extra_shared}
            return network.add_host(name, user, **options, **common)

        on_nodes = software.PYTHON | {
            "/opt/python": _create_bare_python(network.directory / "python")
        }
        nodes = [name for name in network.addresses if name != "client"]
        self.master, *self.workers = (
            add_host(n, node_user, "/opt/python", on_nodes) for n in nodes
        )
        for node in (self.master, *self.workers):
            node.create_user_directory("/data")
        archive = {"/opt/nodes.tar.gz": get_default_archive()}
        self.client = add_host("client", "airflow", sys.prefix, software.INCOMMON | archive)
        self.client.environment |= {
            "AIRFLOW_CONN_WEBHDFS_DEFAULT": f"webhdfs://{LOGIN}@master:9870",
            "INCOMMON_ARCHIVE": f"{HDFS_HOME}/nodes.tar.gz",
            "INCOMMON_STAGING_JOB_MB": "1",
            "INCOMMON_MAX_PARALLEL_DAYS": "1",  # One task at a time, so that a test can target it.
            "INCOMMON_NODE_PYTHON": "/opt/python/bin/python3",
        }

    def start(self):
        self.master.run("hdfs", "namenode", "-format")
        _start_daemons([self.master], "namenode", "resourcemanager")
        # One-time setup. The history server would create these for its own user only.
        self.run_fs(
            "-D",
            "fs.permissions.umask-mode=000",
            "-mkdir",
            "-p",
            "/tmp/hadoop-yarn/staging/history",
        )
        self.run_fs("-mkdir", "-p", HDFS_HOME)
        self.run_fs("-chown", LOGIN, HDFS_HOME)
        _start_daemons(self.workers, "datanode", "nodemanager")
        _start_daemons([self.master], "historyserver")
        self.run_fs_as_login("-put", "/opt/nodes.tar.gz", HDFS_HOME)

    def restart_workers(self):
        """Restart the workers that were killed."""
        dead = [worker for worker in self.workers if not worker.is_up]
        for worker in dead:
            worker.boot()
        _start_daemons(dead, "datanode", "nodemanager")

    def run_fs(self, *arguments):
        return self.master.run("hadoop", "fs", *arguments)

    def run_fs_as_login(self, *arguments):
        return self.client.run("hadoop", "fs", *arguments, HADOOP_USER_NAME=LOGIN)

    def copy_project(self, project):
        """Copy a local project's logs and settings to the client."""
        shutil.copytree(project.inbox, self.client.resolve_path(f"{self.client.home}/inbox"))
        shutil.copy(project.home.config, self.client.resolve_path(self.client.home))
        software.copy_kernel_cache(self.client)

    def download_root(self, root):
        """Return a project with a copy of `root`, downloaded by Hadoop's client."""
        directory = f"{self.client.home}/{uuid.uuid4().hex}"
        self.client.create_user_directory(directory)
        self.run_fs_as_login("-get", root, f"{directory}/warehouse")
        return Project(self.client.resolve_path(directory))

    def find_container_files(self, pattern):
        """Return (worker, file) for each match under a worker's /data."""
        return [
            (host, file)
            for host in self.workers
            for file in host.resolve_path("/data").glob(pattern)
        ]


def _write_configuration(home, properties):
    """Replace the local cluster's settings, except for the queue and the logging."""
    options = get_container_options(HADOOP_HOME)
    options[MASTER_OPTIONS] += " -XX:TieredStopAtLevel=1 -XX:ActiveProcessorCount=1"
    configuration = ElementTree.Element("configuration")
    for name, value in (options | properties).items():
        ElementTree.SubElement(configuration, "property", name=name, value=str(value))
    for file in (home / CONFIGURATION).glob("*-site.xml"):
        ElementTree.ElementTree(configuration).write(file)


def _create_bare_python(directory):
    venv.create(directory, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": directory}))
    shutil.copy(Path(__file__).with_name("older_processor.py"), packages)
    (packages / "older_processor.pth").write_text("import older_processor\n")
    return directory


def _start_daemons(hosts, *daemons):
    started = [(h, name, h.start(name, DAEMONS[name][0], name)) for h in hosts for name in daemons]
    for host, name, process in started:

        def is_ready(host=host, name=name, process=process):
            assert process.poll() is None, host.read_log(name)[-3000:]
            return DAEMONS[name][1] in host.read_log(name)

        wait_until(is_ready, f"the {name} on {host.name}")
