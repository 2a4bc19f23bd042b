// Loads the overview that the URL selects, refreshes it periodically, and renders the page from it.

import { fetchDagRuns, fetchJson, fetchRoute, fetchRunDay } from "./airflow.js";
import { renderRunLink, watchTheme } from "./airflow.js";
import { renderCard } from "./cards.js";
import { updateCharts } from "./charts.js";
import { renderDaysTable } from "./days.js";
import { getElement, h, renderBadge, renderNotice, setChildren, updateSection } from "./dom.js";
import { formatCount, formatDay } from "./format.js";
import { renderHighlights } from "./highlights.js";
import { getParams, pushParams, pushRequest, renderDayLink } from "./location.js";
import { replaceParams, watchLocation } from "./location.js";
import { updateLookup } from "./lookup.js";
import { getDagRunStatus, getJobStatus, getNewestRun } from "./status.js";

// The server's default is a month: on HDFS, a year of uncached manifests takes seconds.
const DAYS_PER_PAGE = 366;
const REFRESH_MS = { busy: 5_000, idle: 30_000 };

const main = document.querySelector("main");
const [pipelineSelect, daySelect, olderButton] = ["pipeline", "day", "older"].map(getElement);
let dagIds;
let state;
let latestLoadId = 0;
let refreshTimer;

async function refreshPage() {
  const loadId = ++latestLoadId;
  try {
    if (state && document.hidden) return;
    const newState = await loadState();
    if (loadId !== latestLoadId) return;
    state = newState;
    updatePage();
    // The first load does not wait for the DAG runs, which only refine the statuses.
    newState.dagRuns ??= await fetchDagRuns(newState.dag);
    if (loadId !== latestLoadId) return;
    updatePage();
    await updateLatestRun(state);
  } catch (error) {
    if (loadId === latestLoadId) showError(error);
  } finally {
    const isBusy = state?.dagRuns?.some((run) => getDagRunStatus(run).tone === "busy");
    clearTimeout(refreshTimer);
    refreshTimer = setTimeout(refreshPage, isBusy ? REFRESH_MS.busy : REFRESH_MS.idle);
  }
}

async function loadState() {
  if (!dagIds?.length) {
    dagIds = await fetchJson("api/pipelines");
    if (!dagIds.length) throw new Error("Airflow has no pipeline that your login may read");
    setChildren(
      pipelineSelect,
      dagIds.map((dag) => new Option(dag)),
    ).hidden = dagIds.length < 2;
    replaceParams({ dag: readSelection().dag });
  }
  const selection = readSelection();
  const { dag, day, days } = selection;
  pipelineSelect.value = dag;
  const request = fetchRoute(dag, "overview", { day, days }).catch(async (error) => {
    if (error.status !== 422) throw error;
    // The default day keeps the selector usable.
    return { ...(await fetchRoute(dag, "overview")), urlError: error.message };
  });
  const [overview, dagRuns] = await Promise.all([request, state && fetchDagRuns(dag)]);
  return { ...overview, dag, dagRuns, selection };
}

function readSelection() {
  const { dag = dagIds[0], day, days } = getParams();
  return { dag, day, days };
}

/** Whether `state` has the pipeline and the days that the URL selects. */
function isStateCurrent() {
  if (!state) return false;
  const { dag, day, days } = readSelection();
  const isSameDay = day === state.selection.day || (day === state.day && !state.urlError);
  return dag === state.dag && days === state.selection.days && isSameDay;
}

function updatePage() {
  const { dag, days, jobs, day, cards, dagRuns, older_count, urlError } = state;
  main.hidden = daySelect.hidden = !days.length;
  updateSection("notices", state, () => [
    urlError && renderNotice("bad", `The day in the URL was ignored: ${urlError}.`),
    days.length ? [renderLateNotice(state), renderFailureNotice(state)] : renderEmptyState(state),
  ]);
  if (main.hidden) return;
  const choices = [...new Set([day, ...days.map((entry) => entry.day)])].sort().reverse();
  updateSection("day", choices, () => choices.map((day) => new Option(formatDay(day), day)));
  daySelect.value = day;
  const renderJobs = (render) => () => jobs.map((job) => render(job, state));
  updateSection("cards", [dag, day, jobs, cards, dagRuns], renderJobs(renderCard));
  updateSection("highlights", [dag, day, jobs, cards], renderJobs(renderHighlights));
  updateSection("days", [dag, day, jobs, days, dagRuns], () => renderDaysTable(state));
  olderButton.textContent = `Show ${formatCount(Math.min(older_count, DAYS_PER_PAGE), "older day")}`;
  olderButton.hidden = !older_count;
  updateCharts(state);
  updateLookup(state);
}

/** The content stays, unless the URL selects other content or the login may no longer read it. */
function showError({ message, status }) {
  if (!isStateCurrent() || status === 403) {
    state = undefined;
    main.hidden = daySelect.hidden = true;
    setChildren(getElement("latest-run"));
  }
  const suffix = main.hidden ? "" : " What follows may be out of date.";
  const text = `The results could not be read: ${message}.${suffix}`;
  updateSection("notices", text, () => renderNotice("bad", text));
}

async function updateLatestRun({ dag, days, dagRuns: [dagRun] }) {
  const hasRun = ({ jobs }) =>
    Object.values(jobs)
      .flatMap(Object.values)
      .some((run) => run?.run_id === dagRun.id);
  const day = dagRun && (days.find(hasRun)?.day ?? (await fetchRunDay(dag, dagRun.id)));
  if (dag !== state?.dag) return;
  const label = day ? `Latest run, for ${formatDay(day)} ` : "Latest run ";
  const badge = dagRun && renderBadge(getDagRunStatus(dagRun));
  setChildren(
    getElement("latest-run"),
    dagRun && renderRunLink({ dag, runId: dagRun.id }, label, badge),
  );
}

function renderLateNotice({ days, yesterday }) {
  const jobs = Object.values(days.find(({ day }) => day === yesterday)?.jobs ?? {});
  if (jobs.some((job) => job.live)) return null;
  return renderNotice("warn", `There are no results for yesterday, ${formatDay(yesterday)}.`);
}

/** Failures of the newest finished day stay visible while another day is selected or rerun. */
function renderFailureNotice({ days, jobs, dagRuns, day }) {
  const getStatus = (entry, job) => getJobStatus(entry.jobs[job.name], job, dagRuns);
  const hasEnded = (entry) =>
    jobs.some((job) => getStatus(entry, job).tone !== "busy" && getNewestRun(entry.jobs[job.name]));
  const entry = days.find(hasEnded);
  const failedJobs = entry ? jobs.filter((job) => getStatus(entry, job).tone === "bad") : [];
  if (!failedJobs.length || entry.day === day) return null;
  const texts = failedJobs.map(
    (job) => ` ${job.title}: ${getStatus(entry, job).label.toLowerCase()}.`,
  );
  return renderNotice(
    "bad",
    renderDayLink(entry.day, formatDay(entry.day)),
    " has failures.",
    texts,
  );
}

const renderEmptyState = ({ root, dag }) =>
  h(
    "div.panel.empty",
    h("h2", "No results yet"),
    h("p", "Nothing has been published in ", h("code", root), "."),
    h("p", "Put a day's logs in the inbox, then trigger ", h("code", dag), " for that day."),
  );

pipelineSelect.onchange = () => pushRequest({ dag: pipelineSelect.value, day: "", days: "" });
daySelect.onchange = () =>
  pushParams({ day: daySelect.value, ...(state.urlError && { days: "" }) });
olderButton.onclick = () => pushParams({ days: state.days.length + DAYS_PER_PAGE });
document.addEventListener("visibilitychange", refreshPage);
watchLocation(() => (isStateCurrent() ? updatePage() : refreshPage()));
watchTheme(() => main.hidden || updateCharts(state));
refreshPage();
