"""### incommon's daily Airflow DAG

Reads a day's inputs from the inbox, and publishes each job's results under
`<root>/<job>/meta/YYYYMMDD/`. A scheduled run handles the day that has just ended. To run
another day, trigger the DAG and pick its date. A blank param means the configured value.

#### On call

A failed run leaves the published results as they were. The end of the failed task's log names the
cause. Transient errors have been retried already; bad input fails without a retry.

| Failed task | Cause | What to do |
|---|---|---|
| `resolve_date` | A bad or future date, a bad param, a backfill with a date, or another pipeline's root | Start a new run |
| `wait_for_log` | The input, or its marker, did not arrive by the deadline | Deliver it, then clear the task |
| `stage` | The input is empty, malformed, still changing, or too expensive | Correct the input or add the setting named, then clear the task |
| A job's step | The job is too expensive or ran out of a resource, or the cluster failed | Add the setting named or follow the **YARN application** link, then clear the task |
| `wait_for_output`, `checks` | The output is incomplete or wrong, or the input has shrunk, and the day was held back | Correct the input and clear from `stage`, or run the day with `accept_drop`. Never mark it as a success |
| `backup_and_publish` | Storage failed, or another run has published this day | Clear the task, or leave that result |

`rebuild_stale` starts a run for each day whose window covers a corrected input. `incommon status` lists each day's state.

`incommon rollback DATE` undoes the last change to a day, and `incommon versions DATE` lists its versions.
"""  # noqa: E501

from incommon_airflow.factory import make_dag

dag = make_dag("incommon_daily", doc_md=__doc__)
