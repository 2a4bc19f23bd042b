"""Selects the engine of a run. Each engine is imported only by the tasks that run on it."""

from incommon.catalog.job_run import JobRun
from incommon.engines.base import DEFAULT_TUNING, ApplicationCallback, Engine, EngineTuning


def create_engine(
    run: JobRun,
    on_application: ApplicationCallback = lambda *_: None,
    tuning: EngineTuning = DEFAULT_TUNING,
) -> Engine:
    """Return the Hadoop engine if `root` is on HDFS, and otherwise the local engine."""
    if run.settings.on_hadoop:
        from incommon.engines.hadoop.engine import HadoopEngine

        return HadoopEngine(run, on_application, tuning)
    from incommon.engines.local import LocalEngine

    return LocalEngine(run, tuning)
