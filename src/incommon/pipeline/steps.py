"""Runs a job's steps and checks on its staged input, as the DAG's tasks do."""

from incommon.algorithms.plan import PLAN_FILE, deserialize_plan
from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import CheckResult, Manifest
from incommon.catalog.paths import SUCCESS_FILE
from incommon.config.option_style import use_option_style
from incommon.engines.base import DEFAULT_TUNING, ApplicationCallback, EngineTuning
from incommon.engines.factory import create_engine
from incommon.registry import get_algorithm


def run_step(
    run: JobRun,
    step: str,
    on_application: ApplicationCallback = lambda *_: None,
    tuning: EngineTuning = DEFAULT_TUNING,
) -> None:
    """Run `step` on the run's engine, and record its counters in the manifest."""
    algorithm = get_algorithm(run.job)
    run.load_staged_manifest()
    with run.record_step(step) as manifest, use_option_style(run.job.option_style):
        _discard_earlier_attempt(run, manifest)
        document = run.storage.read(f"{run.work_directory}/{PLAN_FILE}")
        engine = create_engine(run, on_application, tuning)
        counters = engine.run_step(step, deserialize_plan(algorithm, document))
        if step == run.job.step_names[-1]:
            manifest.output_format = run.settings.output_format
            manifest.similarity_histogram = [counters.pop(name, 0) for name in algorithm.histogram]
            counters = dict.fromkeys(("rows", "output_bytes", *algorithm.counters), 0) | counters
            run.storage.write(f"{run.output_directory}/{SUCCESS_FILE}", [])
        manifest.applications |= engine.applications
        manifest.counters |= counters | engine.resource_counters
        for total, combine in (("shuffle_bytes", sum), ("peak_task_bytes", max)):
            if counts := [n for name, n in manifest.counters.items() if name.endswith(f"_{total}")]:
                manifest.counters[total] = combine(counts)


def run_steps(run: JobRun, tuning: EngineTuning = DEFAULT_TUNING) -> None:
    for step in run.job.step_names:
        run_step(run, step, tuning=tuning)


def run_checks(run: JobRun) -> list[CheckResult]:
    """Check the run's output. Raises Refusal if a check fails."""
    from incommon.validation.runner import check_output

    return check_output(run, get_algorithm(run.job).load_checks())


def _discard_earlier_attempt(run: JobRun, manifest: Manifest) -> None:
    """Delete its rows and its check results, which must not be taken as those of the new rows."""
    manifest.checks, manifest.recall = [], None
    manifest.save(run.storage, run.output_directory)
    for info in run.storage.list(run.output_directory):
        if info.name == SUCCESS_FILE or info.name.startswith("part-"):
            run.storage.delete(info.path)
