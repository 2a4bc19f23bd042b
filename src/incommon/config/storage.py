"""The settings for storage access and retention."""

from typing import Any

from incommon.config.options import (
    Choice,
    IntRange,
    Options,
    declare_setting,
    parse_boolean,
    parse_duration,
    parse_location,
    parse_string,
    parse_string_list,
)


def parse_http_urls(value: Any) -> tuple[str, ...]:
    urls = parse_string_list(value)
    if not all(url.startswith(("http://", "https://")) for url in urls):
        raise ValueError("expected URLs such as http://namenode:9870")
    return urls


def parse_timeout(value: Any) -> int:
    if not parse_duration(value):
        raise ValueError("expected at least 1s")
    return parse_duration(value)


class StorageOptions(Options):
    root: str = declare_setting(
        "warehouse",
        parse_location,
        "Where results are stored: a directory, or an hdfs:// URL to run on Hadoop.",
    )
    output_format: str = declare_setting(
        "tsv", Choice(("tsv", "parquet")), "The file format of the results: tsv or parquet."
    )
    output_group: str | None = declare_setting(
        None, parse_string, "The POSIX group that may read the results."
    )
    keep_days: int | None = declare_setting(
        None,
        IntRange(1, 100_000),
        "Keep this many days of results and backups, counted back from the newest. Default: all.",
    )
    keep_work: int = declare_setting(
        7 * 86_400,
        parse_timeout,
        "How long a failed run's work directory and a replaced version are kept.",
    )
    hdfs_conn_id: str = declare_setting(
        "webhdfs_default", parse_string, "The Airflow connection to WebHDFS."
    )
    s3_conn_id: str = declare_setting(
        "aws_default",
        parse_string,
        "The Airflow connection for an inbox on S3. Without one, the usual AWS settings apply.",
    )
    webhdfs_urls: tuple[str, ...] = declare_setting(
        (), parse_http_urls, "The NameNodes' WebHDFS URLs, for the commands."
    )
    kerberos: bool = declare_setting(
        False, parse_boolean, "Authenticate to WebHDFS with the current Kerberos ticket."
    )
    hdfs_timeout: int = declare_setting(
        60, parse_timeout, "The timeout for an HDFS response, and for finding an active NameNode."
    )
    lock_timeout: int = declare_setting(
        30, parse_timeout, "On HDFS, how long a day's lock may be idle before another run takes it."
    )
