// The status of a job on one day, and the action that it calls for.

/** `rerunLabel` replaces `label` while an earlier result is live. `advice` precedes a task link. */
const makeStatus = (tone, label, rerunLabel, advice) => ({ tone, label, rerunLabel, advice });

const STATUSES = {
  published: makeStatus("good", "Published"),
  flagged: makeStatus("warn", "Published, flagged"),
  stale: makeStatus("warn", "Stale"),
  unreadable: makeStatus("bad", "Unreadable", "Rerun unreadable"),
  disabled: makeStatus("neutral", "Switched off"),
  unfinished: makeStatus("warn", "Not published", "Rerun unfinished", "Run the day again."),
  queued: makeStatus("busy", "Queued", "Rerun queued"),
  running: makeStatus("busy", "Running", "Rerunning"),
  waiting: makeStatus("busy", "Waiting", "Rerun waiting", "The run continues automatically."),
  retrying: makeStatus("busy", "Retrying", "Rerun retrying", "Airflow retries automatically."),
  late: makeStatus("bad", "No log", "Rerun had no log", "Deliver the log, then clear the task."),
  refused: makeStatus("bad", "Refused", "Rerun refused", "Fix the cause, then clear the task."),
  failed: makeStatus("bad", "Run failed", "Rerun failed", "Read the task's log, then clear it."),
  held_back: makeStatus(
    "bad",
    "Held back",
    "Rerun held back",
    "Follow the check's advice, or fix the log and clear the run from its task stage. " +
      "Never mark the task as a success.",
  ),
};

// By recorded status, then by DAG run state: only Airflow knows of a killed or retried run.
const STATUS_OVERRIDES = {
  running: { queued: "queued", running: "running", failed: "failed", other: "unfinished" },
  waiting: { failed: "failed", success: "unfinished" },
  failed: { queued: "retrying", running: "retrying" },
};

export const getNewestRun = ({ live, attempt }) => attempt ?? live;

/** Until `dagRuns` have loaded, the recorded status applies. */
export function getJobStatus({ live, attempt }, job, dagRuns) {
  if (!attempt) return STATUSES[live?.status ?? (job.is_enabled ? "unfinished" : "disabled")];
  const { state } = dagRuns?.find((run) => run.id === attempt.run_id) ?? {};
  const overrides = (dagRuns && STATUS_OVERRIDES[attempt.status]) ?? {};
  const status = STATUSES[overrides[state] ?? overrides.other ?? attempt.status];
  if (!live) return status;
  return { ...status, label: `${live.status === "stale" ? "Stale · " : ""}${status.rerunLabel}` };
}

export const getDagRunStatus = ({ state }) =>
  makeStatus({ success: "good", failed: "bad" }[state] ?? "busy", state);
