"""The published outputs as Airflow assets, on which other DAGs can be scheduled."""

from airflow.sdk import Asset

from incommon.catalog.identity import DEFAULT_DAG_ID


def output_asset(job: str, dag_id: str = DEFAULT_DAG_ID) -> Asset:
    """Return the asset of `job`. Each event's `extra` has `day`, `url`, `rows` and `cause`."""
    name = f"incommon_{job}" if dag_id == DEFAULT_DAG_ID else f"{dag_id}.{job}"
    return Asset(name=name, group="incommon")
