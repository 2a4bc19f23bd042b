"""Shortcuts for building settings and for reaching a run's parts."""

from dataclasses import replace

from incommon.catalog.manifest import Manifest
from incommon.catalog.outputs import PublishedOutput
from incommon.config_loader import _apply_values, make_settings


def override_settings(settings, **values):
    """Return `settings` with `values`, by their flat spellings, applied on top."""
    flat_names = {
        name
        for scope in (*settings.all_inputs.values(), *settings.all_jobs.values())
        for pair in scope.flat_names.items()
        for name in pair
    }
    general = {name: value for name, value in values.items() if name not in flat_names}
    inputs = {name: _apply_values(each, values) for name, each in settings.all_inputs.items()}
    jobs = {
        name: replace(_apply_values(job, values), input=inputs[job.input.name])
        for name, job in settings.all_jobs.items()
    }
    return replace(settings, **general, all_inputs=inputs, all_jobs=jobs)


def get_job(name):
    """Return the predefined job `name`, with default settings."""
    return make_settings().get_job(name)


def read_stored_rows(storage, directory):
    manifest = Manifest.load(storage, directory)
    return PublishedOutput(storage, get_job(manifest.job), directory, manifest).rows
