"""One local cluster: its directory, its daemons and its clients' settings."""

import getpass
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import requests

from cluster import distribution, jvm, layout
from cluster.daemons import Daemon
from cluster.layout import LOOPBACK, NAMENODES, NAMESERVICE
from incommon.errors import IncommonError

DAEMONS = ("nodemanager", "resourcemanager", "historyserver", "datanode", *NAMENODES)


class LocalCluster:
    """Keeps everything under `home`. Clusters in different directories can run concurrently."""

    def __init__(self, home: Path) -> None:
        self.home = home.resolve()
        self.ports = layout.find_free_ports(self.home)
        self.user = getpass.getuser()
        self.daemons = {name: Daemon(self.home, name) for name in DAEMONS}
        self.webhdfs_urls = {
            name: f"http://{host}:{self.ports.webhdfs}" for name, host in NAMENODES.items()
        }
        self.resourcemanager_url = f"http://{LOOPBACK}:{self.ports.resourcemanager_web}"

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point incommon, Airflow and mrjob at this cluster."""
        hosts = ",".join(NAMENODES.values())
        return {
            "INCOMMON_ROOT": self.get_url("incommon"),
            "INCOMMON_WEBHDFS_URLS": ",".join(self.webhdfs_urls.values()),
            "AIRFLOW_CONN_WEBHDFS_DEFAULT": f"webhdfs://{self.user}@{hosts}:{self.ports.webhdfs}",
            "HADOOP_HOME": str(self.home),
            "HADOOP_CONF_DIR": str(self.home / distribution.CONFIGURATION),
            "JAVA_HOME": distribution.get_java_home(),
            "PATH": f"{self.home / 'bin'}{os.pathsep}{os.environ['PATH']}",
        }

    def get_url(self, name: str) -> str:
        """Return the HDFS URL of `name` in the user's home."""
        return f"hdfs://{NAMESERVICE}/user/{self.user}/{name}"

    def run_command(self, *command: str) -> str:
        """Run hadoop, hdfs or yarn, and return its standard output."""
        environment = os.environ | self.environment
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        if result.returncode:
            raise IncommonError(f"{' '.join(command)} failed:\n{result.stderr[-2000:]}")
        return result.stdout

    def start_hdfs(self) -> None:
        """Start both NameNodes and the DataNode. Files from an earlier start are kept."""
        # There is no authentication inside the cluster, so restrict at least its files.
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.home / "logs").mkdir(exist_ok=True)
        distribution.install_distribution(self.home)
        layout.write_layout(self.home, self.ports)
        if not layout.get_name_directory(self.home, "nn2").exists():
            self._format_hdfs()
        for namenode in NAMENODES:
            self._launch_namenode(namenode)
        self._launch_daemon("datanode", "hdfs")
        for namenode in NAMENODES:
            self.start_namenode(namenode)
        self.activate_namenode("nn1")

    def start_yarn(self) -> None:
        """Start the daemons that run jobs, unless they are running. HDFS does not need them."""
        jvm.install_agent(self.home)
        self._launch_daemon("resourcemanager", "yarn")
        self._launch_daemon("nodemanager", "yarn", HADOOP_OPTS=jvm.get_agent_option(self.home))
        self._launch_daemon("historyserver", "mapred")
        metrics_url = f"{self.resourcemanager_url}/ws/v1/cluster/metrics"
        history_url = f"http://{LOOPBACK}:{self.ports.history_web}/ws/v1/history/info"
        self.daemons["resourcemanager"].wait_until(lambda: bool(_fetch_json(metrics_url)))
        self.daemons["nodemanager"].wait_until(
            lambda: _fetch_json(metrics_url).get("clusterMetrics", {}).get("activeNodes") == 1
        )
        self.daemons["historyserver"].wait_until(lambda: bool(_fetch_json(history_url)))
        jvm.install_class_archive(self.home, self.run_command)

    def stop(self) -> None:
        stop_cluster(self.home)

    def get_active_namenode(self) -> str | None:
        """Return "nn1", "nn2" or None."""
        states = {
            name: self._read_jmx_bean(name, "NameNodeStatus").get("State") for name in NAMENODES
        }
        return next((name for name, state in states.items() if state == "active"), None)

    def stop_namenode(self, namenode: str) -> None:
        self.daemons[namenode].kill()

    def start_namenode(self, namenode: str) -> None:
        """Start `namenode` as a standby, unless it is running, and wait for the DataNode."""
        self._launch_namenode(namenode)
        self.daemons[namenode].wait_until(
            lambda: self._read_jmx_bean(namenode, "FSNamesystemState").get("NumLiveDataNodes") == 1
        )

    def activate_namenode(self, namenode: str) -> None:
        """Make `namenode` active. The other one must be stopped or a standby."""
        self.run_command("hdfs", "haadmin", "-transitionToActive", "--forceactive", namenode)
        self.daemons[namenode].wait_until(
            lambda: self._read_jmx_bean(namenode, "NameNodeInfo").get("Safemode") == ""
        )

    def fail_over(self) -> str:
        """Kill the active NameNode and activate the other. Return the name of the killed one."""
        active, standby = ("nn1", "nn2") if self.get_active_namenode() == "nn1" else ("nn2", "nn1")
        self.start_namenode(standby)
        self.stop_namenode(active)
        self.activate_namenode(standby)
        return active

    def list_applications(self, **filters: str) -> list[dict[str, Any]]:
        """`filters` are parameters of YARN's REST API, such as applicationTags and states."""
        response = requests.get(
            f"{self.resourcemanager_url}/ws/v1/cluster/apps", filters, timeout=60
        )
        return list((response.json()["apps"] or {}).get("app", []))

    def _format_hdfs(self) -> None:
        self._launch_namenode("nn1", "-format", "-force")
        process = self.daemons["nn1"].find_process()
        if not process or process.wait():
            raise IncommonError(f"HDFS could not be formatted: see {self.daemons['nn1'].log_path}")
        shutil.copytree(
            layout.get_name_directory(self.home, "nn1"), layout.get_name_directory(self.home, "nn2")
        )

    def _launch_namenode(self, namenode: str, *arguments: str) -> None:
        command = ["hdfs", "namenode", f"-Ddfs.ha.namenode.id={namenode}", *arguments]
        self.daemons[namenode].start(command, self._get_node_environment())

    def _launch_daemon(self, name: str, command: str, **variables: str) -> None:
        self.daemons[name].start([command, name], self._get_node_environment() | variables)

    def _get_node_environment(self) -> dict[str, str]:
        """A real node has none of our variables, and tasks must not depend on them."""
        inherited = {key: os.environ[key] for key in ("HOME", "LANG") if key in os.environ}
        required = {key: self.environment[key] for key in ("JAVA_HOME", "HADOOP_CONF_DIR", "PATH")}
        return inherited | required

    def _read_jmx_bean(self, namenode: str, name: str) -> dict[str, Any]:
        url = f"{self.webhdfs_urls[namenode]}/jmx?qry=Hadoop:service=NameNode,name={name}"
        return dict(next(iter(_fetch_json(url).get("beans", [])), {}))


def is_running(home: Path) -> bool:
    return all(Daemon(home, name).find_process() for name in DAEMONS)


def stop_cluster(home: Path) -> None:
    for name in DAEMONS:
        Daemon(home, name).kill()


def _fetch_json(url: str) -> dict[str, Any]:
    """Return a daemon's JSON response, or an empty dict while the daemon is not up."""
    try:
        response = requests.get(url, timeout=10)
        response.raise_for_status()
        return dict(response.json())
    except requests.RequestException:
        return {}
