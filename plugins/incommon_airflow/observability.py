"""Reports a published output through Airflow's metrics and its OpenLineage provider."""

from dataclasses import dataclass
from typing import Any, Self

from airflow.sdk.observability.stats import Stats, normalize_name_for_stats

from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import Manifest, try_load_manifest
from incommon.catalog.paths import get_live_directory
from incommon.config.columns import Column, ColumnKind

GAUGED_COUNTERS = ("lines", "bad_lines", "owners", "items", "links", "rows", "output_bytes")


@dataclass(frozen=True)
class PublishedVersion:
    """The live output that `run` has written."""

    run: JobRun
    manifest: Manifest

    @classmethod
    def find(cls, run: JobRun) -> Self | None:
        """Return None if the day's live version is that of another run."""
        manifest = try_load_manifest(run.storage, get_live_directory(run.job_name, run.day))
        return cls(run, manifest) if manifest and manifest.run_id == run.run_id else None

    def emit_metrics(self, dag_id: str) -> None:
        """The names include the DAG and the job, because plain StatsD has no tags."""
        values = {name: self.manifest.counters[name] for name in GAUGED_COUNTERS}
        values["flagged_checks"] = sum(check.status == "flagged" for check in self.manifest.checks)
        for name, value in values.items():
            metric = f"incommon.{dag_id}.{self.run.job_name}.{name}"
            Stats.gauge(normalize_name_for_stats(metric, log_warning=False), value)

    def build_lineage(self) -> Any:
        """Return an `OperatorLineage`. Only the provider calls this, so the imports succeed."""
        from airflow.providers.openlineage.extractors import OperatorLineage
        from openlineage.client.event_v2 import InputDataset, OutputDataset
        from openlineage.client.facet_v2 import output_statistics_output_dataset as statistics
        from openlineage.client.facet_v2 import schema_dataset as schema

        run, counters = self.run, self.manifest.counters
        inbox_url = run.settings.inbox.rstrip("/")
        input_urls = dict.fromkeys(f"{inbox_url}/{file.name}" for file in self.manifest.inputs)
        fields = [
            schema.SchemaDatasetFacetFields(name=column.name, type=_get_column_type(column))
            for column in run.job.columns
        ]
        output = OutputDataset(
            *split_dataset_url(run.storage.get_url(get_live_directory(run.job_name, run.day))),
            facets={"schema": schema.SchemaDatasetFacet(fields=fields)},
            outputFacets={
                "outputStatistics": statistics.OutputStatisticsOutputDatasetFacet(
                    rowCount=counters["rows"], size=counters["output_bytes"]
                )
            },
        )
        inputs = [InputDataset(*split_dataset_url(url)) for url in input_urls]
        return OperatorLineage(inputs=inputs, outputs=[output])


def split_dataset_url(url: str) -> tuple[str, str]:
    """Return the namespace and the name of a path or URL, by OpenLineage's naming convention."""
    if url.startswith("/"):
        return "file", url
    scheme, _, location = url.partition("://")
    authority, _, path = location.partition("/")
    return f"{scheme}://{authority}", path if scheme == "s3" else f"/{path}"


def _get_column_type(column: Column) -> str:
    number_types = {ColumnKind.DECIMAL: "double", ColumnKind.COUNT: "bigint"}
    return "array<string>" if column.is_list else number_types.get(column.kind, "string")
