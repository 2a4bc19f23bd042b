"""Writes layout.xml: the addresses and the directories of one cluster's daemons."""

import os
import socket
import sys
import zlib
from dataclasses import dataclass, fields
from pathlib import Path
from xml.etree import ElementTree

from cluster.distribution import CONFIGURATION, LIBRARIES
from cluster.jvm import add_loopback_options, get_container_options
from incommon.errors import IncommonError

LOOPBACK = "127.0.0.1"
NAMESERVICE = "local"
# An Airflow connection has several hosts but one port, so the NameNodes differ by address.
NAMENODES = {"nn1": LOOPBACK, "nn2": "127.0.0.2"}
# Below the ephemeral port range, so that no outgoing connection takes a free port.
PORT_BLOCKS = range(10_000, 16_000, 20)


@dataclass(frozen=True)
class Ports:
    namenode: int
    webhdfs: int
    datanode: int
    datanode_web: int
    datanode_ipc: int
    resourcemanager: int
    resourcemanager_web: int
    scheduler: int
    tracker: int
    admin: int
    nodemanager: int
    nodemanager_web: int
    localizer: int
    shuffle: int
    history: int
    history_web: int
    history_admin: int


def find_free_ports(home: Path) -> Ports:
    """Return a block of free ports: the same one for each `home`, unless it is in use."""
    start = zlib.crc32(bytes(home)) % len(PORT_BLOCKS)
    for first_port in [*PORT_BLOCKS[start:], *PORT_BLOCKS[:start]]:
        block = range(first_port, first_port + len(fields(Ports)))
        if all(map(_is_free, block)):
            return Ports(*block)
    raise IncommonError("there are no free ports for a cluster")


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def write_layout(home: Path, ports: Ports) -> None:
    properties = _get_directory_properties(home) | _get_namenode_properties(home, ports)
    properties |= _get_address_properties(ports)
    properties |= add_loopback_options(home, get_container_options(home))
    configuration = ElementTree.Element("configuration")
    for name, value in properties.items():
        ElementTree.SubElement(configuration, "property", name=name, value=value)
    ElementTree.indent(configuration)
    ElementTree.ElementTree(configuration).write(home / CONFIGURATION / "layout.xml", "utf-8")


def get_name_directory(home: Path, namenode: str) -> Path:
    return home / "data" / namenode


def _get_directory_properties(home: Path) -> dict[str, str]:
    classpath = f"{home / LIBRARIES}/*,{home / CONFIGURATION}"
    return {
        "hadoop.tmp.dir": f"{home}/data",
        "yarn.nodemanager.log-dirs": f"{home}/logs/containers",
        "yarn.nodemanager.user-home-dir": f"{home}/data",
        # Tasks find the interpreter that this environment was made from, without its packages.
        # They do not inherit the NodeManager's PATH.
        "yarn.nodemanager.force.path": f"{sys.base_prefix}/bin:{os.defpath}",
        "yarn.application.classpath": classpath,
        "mapreduce.application.classpath": classpath,
    }


def _get_namenode_properties(home: Path, ports: Ports) -> dict[str, str]:
    """Two NameNodes that share their edits through a directory, so no JournalNode is needed."""
    properties = {
        "fs.defaultFS": f"hdfs://{NAMESERVICE}",
        "dfs.nameservices": NAMESERVICE,
        f"dfs.ha.namenodes.{NAMESERVICE}": ",".join(NAMENODES),
        f"dfs.client.failover.proxy.provider.{NAMESERVICE}": (
            "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        ),
        "dfs.namenode.shared.edits.dir": f"file://{home}/data/edits",
    }
    for namenode, host in NAMENODES.items():
        suffix = f"{NAMESERVICE}.{namenode}"
        properties[f"dfs.namenode.rpc-address.{suffix}"] = f"{host}:{ports.namenode}"
        properties[f"dfs.namenode.http-address.{suffix}"] = f"{host}:{ports.webhdfs}"
        properties[f"dfs.namenode.name.dir.{suffix}"] = (
            f"file://{get_name_directory(home, namenode)}"
        )
    return properties


def _get_address_properties(ports: Ports) -> dict[str, str]:
    listeners = {
        "dfs.datanode.address": ports.datanode,
        "dfs.datanode.http.address": ports.datanode_web,
        "dfs.datanode.ipc.address": ports.datanode_ipc,
        "yarn.resourcemanager.address": ports.resourcemanager,
        "yarn.resourcemanager.webapp.address": ports.resourcemanager_web,
        "yarn.resourcemanager.scheduler.address": ports.scheduler,
        "yarn.resourcemanager.resource-tracker.address": ports.tracker,
        "yarn.resourcemanager.admin.address": ports.admin,
        "yarn.nodemanager.address": ports.nodemanager,
        "yarn.nodemanager.webapp.address": ports.nodemanager_web,
        "yarn.nodemanager.localizer.address": ports.localizer,
        "mapreduce.jobhistory.address": ports.history,
        "mapreduce.jobhistory.webapp.address": ports.history_web,
        "mapreduce.jobhistory.admin.address": ports.history_admin,
    }
    return {name: f"{LOOPBACK}:{port}" for name, port in listeners.items()} | {
        "dfs.datanode.hostname": LOOPBACK,
        "yarn.nodemanager.hostname": LOOPBACK,
        "yarn.log.server.url": f"http://{LOOPBACK}:{ports.history_web}/jobhistory/logs",
        "mapreduce.shuffle.port": str(ports.shuffle),
    }
