"""A WebHDFS client that finds the active NameNode, and raises the OSErrors of a local file.

The `hdfs` package supplies only the addresses and the authentication. Its own calls fail at once
during a failover, report a forbidden path as missing, and cannot pass `renameoptions`.
"""

import errno
import logging
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast
from urllib.parse import quote, urlsplit

import hdfs
import requests
import tenacity

from incommon.config.storage import StorageOptions
from incommon.errors import Refusal, RetryableError

log = logging.getLogger(__name__)

ERROR_NUMBERS = {
    "FileNotFoundException": errno.ENOENT,
    "FileAlreadyExistsException": errno.EEXIST,
    "ParentNotDirectoryException": errno.ENOTDIR,
    "AccessControlException": errno.EACCES,
    "AuthorizationException": errno.EACCES,
    "SecurityException": errno.EACCES,
    "DSQuotaExceededException": errno.EDQUOT,
    "NSQuotaExceededException": errno.EDQUOT,
}
TRANSIENT_EXCEPTIONS = (
    "StandbyException",
    "ObserverRetryOnActiveException",
    "RetriableException",
    "SafeModeException",
)
# Hadoop 3.4 says "No active nodes ...", and 3.5 "No active and not excluded nodes ...".
NO_DATANODE_MESSAGES = ("nodes contain this block", "Failed to find datanode")
TRANSFER_ATTEMPTS = 4  # one more than the default replication factor


class UnavailableError(RetryableError):
    """A server cannot respond now. Another server or a later attempt may succeed."""


class DataNodeError(UnavailableError):
    """The DataNode of a transfer does not respond."""


def build_client(
    urls: Sequence[str],
    settings: StorageOptions,
    user: str | None = None,
    session: requests.Session | None = None,
) -> hdfs.Client:
    """Return a client for the NameNodes at `urls`. TLS is verified unless `session` disables it."""
    if not urls:
        raise Refusal("set webhdfs_urls to the NameNodes' addresses, as in http://namenode:9870")
    # One timeout, not a pair: the connect timeout also applies to sending, and an upload stalls
    # for the duration of a failover.
    timeout, session = settings.hdfs_timeout, session or requests.Session()
    if settings.kerberos:
        session.auth = _authenticate_with_kerberos
        return hdfs.Client(";".join(urls), timeout=timeout, session=session)
    user = user or os.environ.get("HADOOP_USER_NAME")
    return hdfs.InsecureClient(";".join(urls), user=user, timeout=timeout, session=session)


def _authenticate_with_kerberos(request: requests.PreparedRequest) -> requests.PreparedRequest:
    """HTTPKerberosAuth keeps one security context for each host, so threads cannot share it."""
    try:
        from requests_kerberos import OPTIONAL, HTTPKerberosAuth
    except ImportError as error:
        raise Refusal(f"Kerberos needs incommon's kerberos extra: {error}") from None
    HTTPKerberosAuth(mutual_authentication=OPTIONAL)(request)
    return request


class WebHdfsClient:
    """Thread-safe. `timeout` bounds each response, and the wait for a failover."""

    def __init__(self, client: hdfs.Client, timeout: float) -> None:
        self._urls: list[str] = [url.rstrip("/") for url in client.urls]
        self._session: requests.Session = client._session
        self._timeout, self._active_url = timeout, self._urls[0]
        self._excluded_datanodes: frozenset[str] = frozenset()

    @property
    def login(self) -> str | None:
        """The `user.name` of requests. With Kerberos there is none."""
        return cast("dict[str, str]", self._session.params).get("user.name")

    def call_namenode(
        self, method: str, operation: str, path: str, **parameters: Any
    ) -> requests.Response:
        """Send a request to the active NameNode. If the response is lost, send it again."""
        retry = self._make_retrier(UnavailableError)
        return retry(self._try_namenodes, method, path, {"op": operation, **parameters})

    def open_download(self, path: str, offset: int, length: int | None) -> requests.Response:
        """Return a streaming response with the bytes of `path`, from a DataNode that responds."""

        def try_download() -> requests.Response:
            response = self.request_redirect("GET", "OPEN", path, offset=offset, length=length)
            if not response.is_redirect:  # A gateway sends the bytes itself.
                return response
            return self.follow_redirect("GET", response, path, stream=True)

        return self._make_retrier(DataNodeError, TRANSFER_ATTEMPTS)(try_download)

    def request_redirect(
        self, method: str, operation: str, path: str, **parameters: Any
    ) -> requests.Response:
        """Return a redirect to a DataNode, preferably to one that has not failed.

        Without `excludedatanodes`, a NameNode redirects to a dead DataNode for ten minutes.
        """
        if excluded := ",".join(self._excluded_datanodes):
            try:
                with_exclusions = {"excludedatanodes": excluded, **parameters}
                return self.call_namenode(method, operation, path, **with_exclusions)
            except RetryableError as error:
                if not any(message in str(error) for message in NO_DATANODE_MESSAGES):
                    raise
                self._excluded_datanodes = frozenset()
        return self.call_namenode(method, operation, path, **parameters)

    def follow_redirect(
        self, method: str, redirect: requests.Response, path: str, **options: Any
    ) -> requests.Response:
        redirect.close()
        url = redirect.headers["location"]
        try:
            return self._send_request(method, url, path, **options)
        except UnavailableError as error:
            self.exclude_datanode(url)
            raise DataNodeError(f"a DataNode failed on {path} ({error})") from None

    def exclude_datanode(self, url: str) -> None:
        # A NameNode matches a DataNode by IP address only, not by host name or web port.
        with suppress(OSError):
            self._excluded_datanodes |= {socket.gethostbyname(urlsplit(url).hostname or "")}

    def _make_retrier(self, error: type[Exception], min_attempts: int = 1) -> tenacity.Retrying:
        stop = tenacity.stop_after_attempt(min_attempts) & tenacity.stop_after_delay(self._timeout)
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(error),
            wait=tenacity.wait_exponential(multiplier=0.2, max=5),
            stop=stop,
            before_sleep=_log_first_retry,
            reraise=True,
        )

    def _send_request(self, method: str, url: str, path: str, **options: Any) -> requests.Response:
        try:
            # Unless `verify` is explicit, a CA bundle in the environment overrides the session's.
            response = self._session.request(
                method, url, timeout=self._timeout, verify=self._session.verify, **options
            )
        except requests.RequestException as error:
            server = get_server_address(url)
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Refusal(f"the TLS certificate of {server} could not be verified") from None
            raise UnavailableError(f"{server}: {type(error).__name__}") from None
        if not response.ok:
            raise _parse_error(response, path)
        return response

    def _try_namenodes(self, method: str, path: str, query: dict[str, Any]) -> requests.Response:
        causes = []
        for url in sorted(self._urls, key=self._active_url.__ne__):
            try:
                response = self._send_request(
                    method,
                    f"{url}/webhdfs/v1{quote(path)}",
                    path,
                    params=query,
                    stream=query["op"] == "OPEN",
                    allow_redirects=query["op"] not in ("OPEN", "CREATE"),  # those go to a DataNode
                )
            except UnavailableError as error:
                causes.append(str(error))
            else:
                self._active_url = url
                return response
        raise UnavailableError(f"HDFS does not answer ({'; '.join(causes)})")


def get_server_address(url: str) -> str:
    """Return the part of `url` that is safe to log. The rest may contain a delegation token."""
    return url.partition("/webhdfs/")[0]


def _log_first_retry(state: tenacity.RetryCallState) -> None:
    if state.attempt_number == 1 and state.outcome:
        log.warning("%s; trying again", state.outcome.exception())


def _parse_error(response: requests.Response, path: str) -> Exception:
    server = get_server_address(response.url)
    try:
        remote = response.json()["RemoteException"]
        name, message = remote["exception"], str(remote["message"]).partition("\n")[0]
    except ValueError, KeyError, TypeError:
        if response.status_code in (401, 403):
            return PermissionError(errno.EACCES, f"{server} refused the login", path)
        # A 404 means that the path is missing only if it comes from HDFS itself.
        return UnavailableError(f"{server}: HTTP {response.status_code}, not from WebHDFS")
    # With a delegation token, a StandbyException is wrapped in a SecurityException.
    if name in TRANSIENT_EXCEPTIONS or "StandbyException" in message:
        return UnavailableError(f"{server}: {name}")
    if message.endswith("must both be directories"):  # a rename between a file and a directory
        name = "FileAlreadyExistsException"
    if number := ERROR_NUMBERS.get(name):
        return OSError(number, f"{os.strerror(number)} on HDFS ({message})", path)
    return RetryableError(f"HDFS failed on {path}: {name}: {message}")
