// The table of days, newest first, with a row for each job.

import { renderRunLink } from "./airflow.js";
import { h, renderBadge } from "./dom.js";
import {
  DAY_MS,
  formatCount,
  formatDay,
  formatDuration,
  formatNumber,
  formatRecall,
} from "./format.js";
import { renderDayLink } from "./location.js";
import { getJobStatus, getNewestRun } from "./status.js";

// A narrow screen hides the columns of the class `optional`.
const NUMBER_COLUMNS = [
  ["Owners", ".optional", (run) => formatNumber(run?.owners)],
  ["Rows", "", (run) => formatNumber(run?.rows)],
  ["Recall", ".optional", formatRecall],
  ["Skipped lines", ".optional", (run) => formatNumber(run?.bad_lines)],
  ["Time", ".optional", (run) => formatDuration(run?.seconds)],
];

export function renderDaysTable(state) {
  const header = h(
    "tr",
    ["Day", "Job", "Status"].map((label) => h("th", label)),
    NUMBER_COLUMNS.map(([label, classes]) => h(`th.number${classes}`, label)),
  );
  const bodies = state.days.map((entry, index) => [
    renderDay(entry, state),
    renderGap(entry, state.days[index + 1], header.cells.length),
  ]);
  return [h("thead", header), bodies];
}

function renderDay(entry, { dag, jobs, dagRuns, day }) {
  const link = renderDayLink(entry.day, formatDay(entry.day));
  link.addEventListener("click", () => scrollTo({ top: 0 }));
  const rows = jobs.map((job, index) => {
    const run = getNewestRun(entry.jobs[job.name]);
    const badge = renderBadge(getJobStatus(entry.jobs[job.name], job, dagRuns));
    return h(
      "tr",
      index === 0 && h("th", { rowSpan: jobs.length }, link),
      h("td", job.title),
      h("td.status", run?.run_id ? renderRunLink({ dag, runId: run.run_id }, badge) : badge),
      NUMBER_COLUMNS.map(([, classes, format]) => h(`td.number${classes}`, format(run))),
    );
  });
  return h("tbody", { ariaCurrent: String(entry.day === day) }, rows);
}

/** Days without any run get a row too, so that they are noticed. */
function renderGap(entry, earlier, colSpan) {
  const count = earlier ? (Date.parse(entry.day) - Date.parse(earlier.day)) / DAY_MS - 1 : 0;
  const text = `${formatCount(count, "day")} without results`;
  return count > 0 && h("tbody.gap", h("tr", h("td.status", { colSpan }, text)));
}
