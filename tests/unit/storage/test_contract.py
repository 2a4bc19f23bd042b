"""The contract of `Storage`, in a local directory and on real HDFS."""

import grp
import os
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from incommon.storage.connect import open_storage
from incommon.storage.webhdfs import build_client
from tests.support.configuration import override_settings


@pytest.fixture
def storage(root_storage):
    return root_storage


def list_names(storage, directory):
    return [entry.name for entry in storage.list(directory)]


def get_permissions(settings, url):
    """Return the mode and the group, without using the storage."""
    if settings.on_hadoop:
        status = build_client(settings.webhdfs_urls, settings).status("/" + url.split("/", 3)[3])
        return int(status["permission"], 8), status["group"]
    return Path(url).stat().st_mode & 0o777, Path(url).group()


def test_a_file_is_written_with_its_parents_and_read_back(storage):
    storage.write("a/b/c", [b"one\n", b"", memoryview(b"two\n")])

    assert storage.read("a/b/c") == b"one\ntwo\n"
    with storage.open("a/b/c") as file:
        assert list(file) == [b"one\n", b"two\n"]
    entry = storage.stat("a/b/c")
    assert (entry.path, entry.is_directory, entry.size) == ("a/b/c", False, 8)
    assert abs(entry.modified_at - time.time()) < 3600
    assert storage.stat("a/b").is_directory


def test_a_file_is_replaced_and_may_be_empty(storage):
    storage.write("file", [b"long content"])
    storage.write("file", [])

    assert storage.read("file") == b""
    assert list_names(storage, "") == ["file"]


@pytest.mark.parametrize(
    ("offset", "length", "expected"),
    [(2, 3, b"234"), (7, None, b"789"), (8, 50, b"89"), (10, 5, b""), (99, None, b""), (3, 0, b"")],
)
def test_a_ranged_read_stops_at_the_end(storage, offset, length, expected):
    storage.write("digits", [b"0123456789"])
    assert storage.read("digits", offset, length) == expected


@pytest.mark.parametrize("name", ["a b", "日志", "100%25", "a+b&c=d", "#LATEST", "it's;[x]*?"])
def test_special_characters_in_names_are_preserved(storage, name):
    storage.write(f"{name}/{name}", [b"content"])
    storage.rename(f"{name}/{name}", f"{name}/{name}2")

    assert [entry.path for entry in storage.list(name)] == [f"{name}/{name}2"]
    assert storage.read(f"{name}/{name}2") == b"content"


def test_a_listing_is_sorted_and_relative_to_the_root(storage):
    storage.write("b", [b"12"])
    storage.make_directory("a/inner")
    storage.make_directory("a/inner")

    assert [(entry.path, entry.is_directory) for entry in storage.list("")] == [
        ("a", True),
        ("b", False),
    ]
    assert [entry.path for entry in storage.list("a")] == ["a/inner"]
    with pytest.raises(NotADirectoryError):
        storage.list("b")


def test_missing_paths(storage):
    storage.write("file", [b"x"])

    assert storage.stat("nothing") is None
    assert storage.stat("file/below") is None
    assert storage.list("nothing") == []
    storage.delete("nothing")
    with pytest.raises(FileNotFoundError):
        storage.read("nothing", 5)
    with pytest.raises(FileNotFoundError), storage.open("nothing"):
        pass
    with pytest.raises(FileNotFoundError):
        storage.rename("nothing", "file")
    with pytest.raises(FileNotFoundError):
        storage.rename("file", "nowhere/file")


@pytest.mark.parametrize("target", ["full", "empty", "full/file"])
@pytest.mark.parametrize("source", ["source", "source/file"])
def test_a_rename_neither_nests_nor_replaces(storage, source, target):
    storage.write("source/file", [b"new"])
    storage.write("full/file", [b"old"])
    storage.make_directory("empty")

    with pytest.raises(FileExistsError):
        storage.rename(source, target)

    assert (storage.read("source/file"), storage.read("full/file")) == (b"new", b"old")
    assert (list_names(storage, "full"), list_names(storage, "empty")) == (["file"], [])


def test_a_directory_tree_is_renamed_and_deleted(storage):
    storage.write("a/b/c", [b"x"])
    storage.rename("a", "moved")
    assert storage.read("moved/b/c") == b"x"

    storage.delete("moved")
    assert storage.list("") == []


def test_a_failed_write_leaves_only_the_old_file(storage):
    def yield_then_fail():
        yield b"half"
        assert storage.read("file") == b"old"
        raise OSError("no space left")

    storage.write("file", [b"old"])
    with pytest.raises(OSError, match="no space"):
        storage.write("file", yield_then_fail())

    assert (storage.read("file"), list_names(storage, "")) == (b"old", ["file"])


def test_other_users_have_no_permissions(root_settings, storage):
    umask = os.umask(0)
    try:
        storage.write("a/b/file", [b"x"])
    finally:
        os.umask(umask)

    modes = [
        get_permissions(root_settings, storage.get_url(path))[0]
        for path in ("", "a", "a/b", "a/b/file")
    ]
    assert modes == [0o750, 0o750, 0o750, 0o640]


def test_output_group_can_read_regardless_of_the_umask(root_settings):
    groups = [entry.gr_gid for entry in grp.getgrall()] if os.geteuid() == 0 else os.getgroups()
    group = grp.getgrgid(max(groups or [os.getgid()])).gr_name
    storage = open_storage(root_settings.root, override_settings(root_settings, output_group=group))
    umask = os.umask(0o077)
    try:
        storage.write("a/file", [b"x"])
    finally:
        os.umask(umask)

    permissions = [
        get_permissions(root_settings, storage.get_url(path)) for path in ("", "a", "a/file")
    ]
    assert permissions == [(0o750, group), (0o750, group), (0o640, group)]


def test_threads_share_one_storage(storage):
    def write_and_read(index):
        storage.write(f"shared/directory/{index}", [b"%d," % index * 1000])
        return storage.read(f"shared/directory/{index}")

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(write_and_read, range(24))) == [b"%d," % n * 1000 for n in range(24)]


def test_a_large_file_is_streamed_in_constant_memory(storage):
    chunk = os.urandom(1 << 20)
    tracemalloc.start()
    try:
        storage.write("large", [chunk] * 96)
        with storage.open("large") as file:
            matching_count = sum(data == chunk for data in iter(lambda: file.read(len(chunk)), b""))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        storage.delete("large")

    assert matching_count == 96
    assert peak < 24 << 20
