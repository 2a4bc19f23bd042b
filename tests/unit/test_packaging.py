"""pyproject.toml lists all packages and dependencies, and Airflow's public interface is used."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.fixtures.airflow import CHECKOUT

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
PACKAGE_DIRECTORIES = PROJECT["tool"]["setuptools"]["package-dir"]
PUBLIC_AIRFLOW = {
    "airflow.sdk",
    "airflow.sdk.exceptions",
    "airflow.sdk.observability.stats",
    "airflow.plugins_manager",
    "airflow.providers.openlineage.extractors",
    "airflow.providers.standard.operators.trigger_dagrun",
    "airflow.timetables.base",
    "airflow.timetables.interval",
    "airflow.providers.apache.hdfs.hooks.webhdfs",
    "airflow.api_fastapi.core_api.security",  # documented for plugins that require a login
}


def list_imports():
    """Yield each source file with each module that it imports."""
    for directory in PACKAGE_DIRECTORIES.values():
        for file in (CHECKOUT / directory).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text("utf-8"))):
                if isinstance(node, ast.Import):
                    yield from ((file, name.name) for name in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    yield file, node.module


def test_every_package_is_listed():
    found = {
        ".".join([package, *file.parent.relative_to(CHECKOUT / directory).parts])
        for package, directory in PACKAGE_DIRECTORIES.items()
        for file in (CHECKOUT / directory).rglob("*.py")
    }
    assert found == set(PROJECT["tool"]["setuptools"]["packages"])


def test_what_is_imported_is_declared():
    extras = PROJECT["project"]["optional-dependencies"].values()
    lines = [line for group in (PROJECT["project"]["dependencies"], *extras) for line in group]
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    providers = packages_distributions() | {"airflow": ["apache-airflow"]}
    imported = {module.partition(".")[0] for _, module in list_imports()}
    undeclared = {
        name
        for name in imported - sys.stdlib_module_names - PACKAGE_DIRECTORIES.keys()
        if not declared & set(map(canonicalize_name, providers.get(name, [name])))
    }
    # Only the OpenLineage provider, which depends on it, calls the code that imports it.
    assert undeclared == {"openlineage"}


def test_one_module_uses_what_is_private_in_airflow():
    private = {
        file.name
        for file, module in list_imports()
        if module.partition(".")[0] == "airflow" and module not in PUBLIC_AIRFLOW
    }
    assert private == {"internals.py"}
