"""The manual's DAG files, as written: the default DAG, a second pipeline, and an asset consumer."""

import re

import pytest

from tests.support.fixtures.airflow import CHECKOUT, Project, wait_until

pytestmark = pytest.mark.long
USERS = "similar_users"
CONFLICTING_DAG = """
from pathlib import Path
from incommon_airflow.factory import make_dag

dag = make_dag("conflicting", config=Path(__file__).parents[1] / "incommon.toml")
"""


def test_pipelines_are_isolated_and_an_asset_triggers_another_dag(tmp_path):
    manual = (CHECKOUT / "docs/how-to/airflow.md").read_text("utf-8")
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    (default,) = (code for code in examples if "incommon_daily import" in code)
    others = {f"example{n}": code for n, code in enumerate(examples) if code != default}
    project = Project(tmp_path).configure(jobs=[USERS]).add_dags(default=default, **others)
    project.write_logs("20150801")
    project.variables = {"INCOMMON_ROOT": str(project.root)}
    europe = Project(tmp_path / "europe")
    europe.write_logs("20150801", apps="eva a b c\nfin a b d\n")
    locations = f'inbox = "{europe.inbox}"\nroot = "{europe.root}"\n'
    (tmp_path / "dags/europe.toml").write_text(f'{locations}quiet_period = 0\njobs = ["{USERS}"]\n')

    def trigger_run(dag_id, **conf):
        airflow.dag_id = dag_id
        wait_until(lambda: dag_id in str(airflow.call_api("GET", "dags")), dag_id)
        return airflow.trigger_run({"date": "20150801", **conf})

    def wait_for_run(dag_id, run_id):
        airflow.dag_id = dag_id
        return airflow.wait_for_run(run_id)

    with project.start_airflow() as airflow:
        runs = {"incommon_daily": trigger_run("incommon_daily")}
        runs["incommon_europe"] = trigger_run("incommon_europe", threshold=0.5)
        assert [wait_for_run(*ids) for ids in runs.items()] == ["success", "success"]
        (tmp_path / "dags/conflicting.py").write_text(CONFLICTING_DAG)
        refused_run_id = trigger_run("conflicting", threshold=0.9)
        assert wait_for_run("conflicting", refused_run_id) == "failed"
        assert "belongs to the DAG incommon_daily" in airflow.read_log(
            refused_run_id, "resolve_date"
        )
        wait_until(
            lambda: airflow.call_api("GET", "dags/load_matches/dagRuns?state=success")["dag_runs"],
            "the consumer DAG",
        )

    assert project.read_rows(USERS, "20150801") == ["0.250000\tann20150801\tbob20150801"]
    assert europe.read_rows(USERS, "20150801") == ["0.500000\teva\tfin"]
    (log,) = project.home.log_directory.glob("dag_id=load_matches/*/*/attempt=1.log")
    assert f"2015-08-01 {project.root}/similar_users/meta/20150801" in log.read_text()
    assert str(europe.root) not in log.read_text()
