"""The daily DAG's shape with tasks that do nothing: Airflow's own overhead."""

from airflow.sdk import DAG, BaseOperator, TaskGroup, chain

from incommon.catalog.identity import DEFAULT_DAG_ID


class NoOpOperator(BaseOperator):
    def execute(self, context):
        pass


def make_branch(name, task_count):
    with TaskGroup(name) as group:
        chain(*(NoOpOperator(task_id=f"task_{number}") for number in range(task_count)))
    return group


with DAG(DEFAULT_DAG_ID, schedule=None) as dag:
    branches = [make_branch("similar_users", 7), make_branch("picture_relations", 6)]
    chain(NoOpOperator(task_id="resolve_date"), branches, NoOpOperator(task_id="clean_up"))
