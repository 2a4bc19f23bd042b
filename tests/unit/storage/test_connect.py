"""Selecting and connecting to a storage, without a cluster."""

import json
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests

from incommon.config_loader import make_settings
from incommon.errors import Refusal, RetryableError
from incommon.storage.connect import open_storage
from incommon.storage.webhdfs import build_client

DIRECTORY_STATUS = json.dumps(
    {"FileStatus": {"type": "DIRECTORY", "length": 0, "modificationTime": 0}}
)


@contextmanager
def serve_http(status, body, tls=None, redirect=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            location = redirect and redirect(self.path)
            self.send_response(307 if location else status)
            if location:
                self.send_header("Location", f"{location}/webhdfs/v1/file?delegation=secret")
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def open_hdfs(*urls, session=None):
    settings = make_settings(hdfs_timeout=1)
    return open_storage(
        "hdfs://cluster/top", settings, lambda: build_client(urls, settings, session=session)
    )


def test_a_local_directory_imports_no_http_library(tmp_path):
    script = (
        "import sys; from incommon.storage.connect import *; open_storage('.', StorageOptions());"
        "print(sorted({'hdfs', 'requests'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"[]\n"


@pytest.mark.parametrize(
    ("location", "message"),
    [("s3://bucket/x", "neither a directory nor"), ("hdfs://cluster/x", "set webhdfs_urls")],
)
def test_an_unreachable_location_is_refused(location, message):
    with pytest.raises(Refusal, match=message):
        open_storage(location, make_settings())


@pytest.mark.parametrize("root", ["hdfs://prod/root", "hdfs://logs:9000/root", "hdfs:///root"])
def test_an_inbox_on_another_cluster_is_refused(root):
    with pytest.raises(Refusal, match="hdfs://logs/inbox names another cluster"):
        open_storage("hdfs://logs/inbox", make_settings(root=root))


@pytest.mark.parametrize("inbox", ["hdfs://prod/inbox", "hdfs://PROD:8020/inbox", "hdfs:///inbox"])
def test_equivalent_urls_name_the_same_cluster(inbox):
    with serve_http(200, DIRECTORY_STATUS) as url:
        settings = make_settings(root="hdfs://prod/root", webhdfs_urls=(url,))
        assert open_storage(inbox, settings).stat("").is_directory


@pytest.fixture
def dead_datanode():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://localhost:{reserved.getsockname()[1]}"


def test_a_dead_datanode_is_excluded_by_its_address(dead_datanode):
    requests_seen = []

    def select_datanode(request):
        requests_seen.append(request)
        return live_datanode if "excludedatanodes=127.0.0.1&" in request else dead_datanode

    with (
        serve_http(200, "content") as live_datanode,
        serve_http(200, "", redirect=select_datanode) as namenode,
    ):
        storage = open_hdfs(namenode)
        assert [storage.read("file"), storage.read("file")] == [b"content"] * 2
    assert len(requests_seen) == 3


def test_an_error_names_the_dead_datanode_and_no_token(dead_datanode):
    with serve_http(
        200, DIRECTORY_STATUS, redirect=lambda request: "OPEN" in request and dead_datanode
    ) as url:
        with pytest.raises(RetryableError, match=f"a DataNode failed .*{dead_datanode}") as raised:
            open_hdfs(url).read("file")
        assert url not in str(raised.value) and "secret" not in str(raised.value)


def test_an_unknown_group_is_refused_and_leaves_nothing(tmp_path):
    storage = open_storage(str(tmp_path), make_settings(output_group="no such group"))
    for path in ("file", "directory/file"):
        with pytest.raises(Refusal, match="output_group"):
            storage.write(path, [b"x"])
    assert storage.list("") == []


def test_a_404_from_another_server_is_a_retryable_error():
    with serve_http(404, "<html>") as url, pytest.raises(RetryableError, match="not from WebHDFS"):
        open_hdfs(url).stat("file")


def test_a_rejected_login_is_a_permission_error():
    with serve_http(401, "<html>") as url, pytest.raises(PermissionError, match="login"):
        open_hdfs(url).stat("file")


def test_a_namenode_that_times_out_is_skipped():
    with (
        HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as stalled,
        serve_http(200, DIRECTORY_STATUS) as live_url,
    ):
        assert open_hdfs(f"http://127.0.0.1:{stalled.server_port}", live_url).stat("").is_directory


def test_tls_is_verified(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*request.split(), *options], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", requests.certs.where())
    trusting_session = requests.Session()
    trusting_session.verify = str(certificate)

    with serve_http(200, DIRECTORY_STATUS, tls) as url:
        with pytest.raises(Refusal, match="certificate"):
            open_hdfs(url).stat("")
        assert open_hdfs(url, session=trusting_session).stat("").is_directory
