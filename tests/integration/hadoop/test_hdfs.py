"""Failure modes that are specific to HDFS, on a real cluster."""

import io
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
import urllib3

from incommon.errors import Refusal, RetryableError
from incommon.storage.connect import open_storage
from incommon.storage.webhdfs import build_client
from tests.support.configuration import override_settings

pytestmark = pytest.mark.cluster


class FaultInjectingSession(requests.Session):
    """Calls `inject_fault(request, send)` for the first request that `matches`."""

    def __init__(self, matches, inject_fault):
        super().__init__()
        self.matches, self.inject_fault, self.was_triggered = matches, inject_fault, False

    def send(self, request, **options):
        def send():
            return requests.Session.send(self, request, **options)

        if self.was_triggered or not self.matches(request):
            return send()
        self.was_triggered = True
        return self.inject_fault(request, send)


def open_hdfs(settings, **options):
    client = build_client(settings.webhdfs_urls, settings, **options)
    return open_storage(settings.root, settings, lambda: client)


def is_upload(request):
    return "op=CREATE" in request.url and request.body is not None


def drop_response(request, send):
    send()
    raise requests.ConnectionError("the reply was lost")


def get_client_and_root(settings):
    return build_client(settings.webhdfs_urls, settings), "/" + settings.root.split("/", 3)[3]


def test_a_forbidden_path_is_a_permission_error(hdfs_settings):
    open_hdfs(hdfs_settings).write("directory/file", [b"private"])
    other_user = open_hdfs(hdfs_settings, user="stranger")

    for operation in (other_user.stat, other_user.list, other_user.read, other_user.delete):
        with pytest.raises(PermissionError):
            operation("directory/file")


def test_a_group_that_the_user_is_not_in_is_refused(hdfs_settings):
    client, _ = get_client_and_root(hdfs_settings)
    client.makedirs("/guest", permission="755")
    client.set_owner("/guest", owner="guest")
    settings = override_settings(hdfs_settings, root="hdfs:///guest", output_group="analysts")
    storage = open_hdfs(settings, user="guest")

    with pytest.raises(Refusal, match="output_group"):
        storage.write("directory/file", [b"x"])
    assert storage.list("") == []


def test_a_full_quota_fails_the_write_and_keeps_the_old_file(hdfs_settings):
    storage = open_hdfs(hdfs_settings)
    storage.write("file", [b"old"])
    storage.client.call_namenode(
        "PUT", "SETQUOTA", get_client_and_root(hdfs_settings)[1], storagespacequota=1024
    )

    with pytest.raises(OSError, match="quota"):
        storage.write("file", [bytes(4096)])
    assert [(entry.name, entry.size) for entry in storage.list("")] == [("file", 3)]


def test_a_rename_survives_a_lost_response(hdfs_settings):
    open_hdfs(hdfs_settings).write("source/file", [b"x"])
    session = FaultInjectingSession(lambda r: "op=RENAME" in r.url, drop_response)
    storage = open_hdfs(hdfs_settings, session=session)

    storage.rename("source", "target")

    assert session.was_triggered
    assert [entry.path for entry in storage.list("target")] == ["target/file"]


def test_a_retry_does_not_mistake_a_concurrent_rename_for_its_own(hdfs_settings):
    other = open_hdfs(hdfs_settings)
    other.make_directory("source")

    def rename_concurrently(request, send):
        other.rename("source", "elsewhere")
        other.make_directory("target")
        drop_response(request, send)

    storage = open_hdfs(
        hdfs_settings,
        session=FaultInjectingSession(lambda r: "RENAME" in r.url, rename_concurrently),
    )
    with pytest.raises(FileNotFoundError):
        storage.rename("source", "target")


def test_an_interrupted_upload_restarts(hdfs_settings):
    def truncate_transfer(request, send):
        def yield_first_chunk(chunks):
            yield next(chunks)
            raise ConnectionResetError

        request.body = yield_first_chunk(request.body)
        return send()

    content, session = os.urandom(3 << 20), FaultInjectingSession(is_upload, truncate_transfer)
    storage = open_hdfs(hdfs_settings, session=session)
    storage.write("file", iter([content]))

    assert session.was_triggered
    assert storage.read("file") == content


def test_an_interrupted_download_resumes(hdfs_settings):
    def truncate_transfer(request, send):
        response = send()
        start = io.BytesIO(response.raw.read(1000))
        response.close()
        headers = {"content-length": str(len(content))}
        response.raw = urllib3.HTTPResponse(start, headers, 200, preload_content=False)
        return response

    def is_download(request):
        return "op=OPEN" in request.url and "namenoderpcaddress" in request.url

    content, session = os.urandom(3 << 20), FaultInjectingSession(is_download, truncate_transfer)
    storage = open_hdfs(hdfs_settings, session=session)
    storage.write("file", [content])

    assert storage.read("file") == content
    assert session.was_triggered


@pytest.mark.parametrize("target", ["free", "taken"])
def test_a_server_that_drops_a_renames_options_is_refused(hdfs_settings, target):
    def drop_rename_options(request, send):
        request.url = request.url.replace("&renameoptions=NONE", "")
        return send()

    for name in ("source", "taken"):
        open_hdfs(hdfs_settings).write(name, [b"x"])
    session = FaultInjectingSession(lambda r: "op=RENAME" in r.url, drop_rename_options)
    with pytest.raises(Refusal, match="HttpFS"):
        open_hdfs(hdfs_settings, session=session).rename("source", target)


def test_the_only_datanode_is_tried_again_after_it_has_failed(cluster, hdfs_settings):
    def reject_connection(request, send):
        raise requests.ConnectionError

    open_hdfs(hdfs_settings).write("file", [b"x"])
    session = FaultInjectingSession(
        lambda r: f":{cluster.ports.datanode_web}/" in r.url, reject_connection
    )
    assert open_hdfs(hdfs_settings, session=session).read("file") == b"x"
    assert session.was_triggered


def test_an_open_file_is_detected(hdfs_settings):
    storage, finish = open_hdfs(hdfs_settings), threading.Event()
    client, root = get_client_and_root(hdfs_settings)

    def yield_then_block():
        yield bytes(1 << 20)
        finish.wait(120)

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(client.write, f"{root}/log", yield_then_block())
        while not storage.stat("log") and not writing.done():
            time.sleep(0.05)
        was_being_written = storage.is_being_written("log")
        finish.set()

    assert was_being_written
    assert not storage.is_being_written("log")


def test_an_upload_survives_the_active_namenode_being_killed(cluster, hdfs_settings):
    killed_namenodes = []

    def fail_over_midway(request, send):
        def iterate_chunks(body):
            for index, chunk in enumerate(body):
                if index == 20:
                    killed_namenodes.append(cluster.fail_over())
                yield chunk

        request.body = iterate_chunks(request.body)
        return send()

    content = os.urandom(40 << 20)
    storage = open_hdfs(hdfs_settings, session=FaultInjectingSession(is_upload, fail_over_midway))
    try:
        storage.write("file", iter([content]))
        assert killed_namenodes
        assert storage.read("file") == content
        assert [entry.name for entry in storage.list("")] == ["file"]
    finally:
        for namenode in killed_namenodes:
            cluster.start_namenode(namenode)


@pytest.mark.long
def test_a_call_waits_while_no_namenode_is_active(cluster, hdfs_settings):
    long_timeout_storage = open_hdfs(override_settings(hdfs_settings, hdfs_timeout=300))
    long_timeout_storage.write("file", [b"x"])
    active = cluster.get_active_namenode()
    cluster.run_command("hdfs", "haadmin", "-transitionToStandby", active)

    with ThreadPoolExecutor() as pool:
        try:
            reading = pool.submit(long_timeout_storage.read, "file")
            with pytest.raises(RetryableError, match="StandbyException"):
                open_hdfs(override_settings(hdfs_settings, hdfs_timeout=2)).stat("file")
            assert not reading.done()
        finally:
            cluster.activate_namenode(active)
    assert reading.result() == b"x"
