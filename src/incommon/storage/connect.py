"""Opening the storage for a path or URL. Imports are deferred, so a local run loads no client."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from incommon.config.options import is_url
from incommon.config.storage import StorageOptions
from incommon.errors import Refusal
from incommon.storage.contract import ReadOnlyStorage, Storage
from incommon.storage.folder import FolderStorage

if TYPE_CHECKING:
    import hdfs


def open_storage(
    location: str, settings: StorageOptions, hdfs_client: Callable[[], hdfs.Client] | None = None
) -> Storage:
    """Open a directory, or HDFS through `hdfs_client` or else `settings.webhdfs_urls`."""
    if not is_url(location):
        return FolderStorage(Path(location), settings.output_group)
    from incommon.storage.hdfs import HdfsStorage
    from incommon.storage.webhdfs import WebHdfsClient, build_client

    if not location.startswith("hdfs://"):
        raise Refusal(f"{location} is neither a directory nor an hdfs:// URL")
    if is_url(settings.root) and _get_cluster(location) not in ("", _get_cluster(settings.root)):
        raise Refusal(
            f"{location} names another cluster than the root, {settings.root}, and there is one "
            "connection to HDFS. If they are the same cluster, give both URLs the same host"
        )
    client = hdfs_client() if hdfs_client else build_client(settings.webhdfs_urls, settings)
    webhdfs = WebHdfsClient(client, settings.hdfs_timeout)
    return HdfsStorage(webhdfs, location, settings.output_group)


def open_inbox(
    location: str,
    settings: StorageOptions,
    hdfs_client: Callable[[], hdfs.Client] | None = None,
    get_s3_options: Callable[[], Mapping[str, Any]] = dict,
) -> ReadOnlyStorage:
    """Like `open_storage`, but an inbox may also be on S3."""
    if not location.startswith("s3://"):
        return open_storage(location, settings, hdfs_client)
    from incommon.storage.s3 import S3Prefix

    return S3Prefix.connect(location, get_s3_options())


def _get_cluster(url: str) -> str:
    """Return the nameservice of `url`, or its NameNode without the default port."""
    return url.removeprefix("hdfs://").partition("/")[0].lower().removesuffix(":8020")
