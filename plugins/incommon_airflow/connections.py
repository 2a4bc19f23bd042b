"""HDFS and S3 clients for the tasks and the results page, from Airflow's connections."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowNotFoundException

from incommon.config.settings import Settings
from incommon.errors import Refusal

if TYPE_CHECKING:
    import hdfs


def create_hdfs_client(settings: Settings) -> hdfs.Client:
    """Use the connection `hdfs_conn_id` or, if it does not exist, `webhdfs_urls`."""
    try:
        from incommon_airflow.hooks import FailoverHook
    except ModuleNotFoundError as error:
        raise Refusal(f"HDFS needs incommon's hadoop extra: {error}") from None
    from incommon.storage.webhdfs import build_client

    try:
        return FailoverHook(settings).get_conn()
    except AirflowNotFoundException:
        if settings.webhdfs_urls:
            return build_client(settings.webhdfs_urls, settings)
        raise Refusal(
            f"Airflow has no connection {settings.hdfs_conn_id}. Add one such as "
            "webhdfs://user@namenode1,namenode2:9870, or set webhdfs_urls"
        ) from None


def get_s3_options(settings: Settings) -> dict[str, Any]:
    """Return the options of `S3FileSystem` that the connection `s3_conn_id` gives, if it exists."""
    try:
        connection = BaseHook.get_connection(settings.s3_conn_id)
    except AirflowNotFoundException:
        if settings.s3_conn_id != Settings.s3_conn_id:
            raise Refusal(f"Airflow has no connection {settings.s3_conn_id}") from None
        return {}
    extra = connection.extra_dejson
    return {
        "access_key": connection.login or extra.get("aws_access_key_id"),
        "secret_key": connection.password or extra.get("aws_secret_access_key"),
        "session_token": extra.get("aws_session_token"),
        "role_arn": extra.get("role_arn"),
        "region": extra.get("region_name"),
        "endpoint_override": extra.get("endpoint_url"),
    }
