"""The HDFS provider's hook, with failover. Importing this needs the `hadoop` extra."""

import dataclasses
from typing import Any

import hdfs
import requests
from airflow.providers.apache.hdfs.hooks.webhdfs import WebHDFSHook
from airflow.sdk import conf

from incommon.config.options import parse_boolean
from incommon.config.settings import Settings
from incommon.errors import Refusal
from incommon.storage.webhdfs import build_client


class FailoverHook(WebHDFSHook):
    """Reads the provider's connection as the provider does, with three differences.

    The client has every NameNode's URL, not only the active one's. Requests time out.
    TLS is verified unless the connection sets `verify: false`.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(webhdfs_conn_id=settings.hdfs_conn_id)
        self.settings = settings

    def get_conn(self) -> hdfs.Client:
        connection = self.get_connection(self.webhdfs_conn_id)
        if not connection.host:
            raise Refusal(f"the Airflow connection {self.webhdfs_conn_id} has no host")
        extra = connection.extra_dejson
        scheme = "https" if parse_boolean(extra.get("use_ssl", False)) else "http"
        port = f":{connection.port}" if connection.port else ""
        gateway = f"/{connection.schema}" if connection.schema else ""
        urls = [f"{scheme}://{host.strip()}{port}{gateway}" for host in connection.host.split(",")]
        session = _create_session(extra)
        if connection.password:
            session.auth = (connection.login or "", connection.password)
        kerberos = self.settings.kerberos or conf.get("core", "security") == "kerberos"
        settings = dataclasses.replace(self.settings, kerberos=kerberos)
        return build_client(urls, settings, connection.login or None, session)


def _create_session(extra: dict[str, Any]) -> requests.Session:
    session = requests.Session()
    verify = extra.get("verify", True)
    try:
        session.verify = parse_boolean(verify)
    except ValueError:
        session.verify = verify or True  # The path of a certificate authority's bundle.
    if certificate := extra.get("cert"):
        session.cert = (certificate, extra["key"]) if extra.get("key") else certificate
    session.headers.update(extra.get("headers") or {})
    session.cookies.update(extra.get("cookies") or {})
    return session
