// What the page uses of the Airflow that serves it: the login, the theme and the DAG runs.

import { h } from "./dom.js";
import { interceptClick, makeQuery } from "./location.js";

const AIRFLOW_URL = new URL("..", document.baseURI);
const AUTH_ERRORS = {
  401: "your login has expired: reload to sign in again",
  403: "your login may not read the pipeline's DAG",
};
const MAX_SHEET_ROWS = 1_048_575;
const WORKBOOK_TITLE =
  "A workbook. A sheet holds 1,048,575 rows, and a cell 32,767 characters. " +
  "The sheet Notes lists any truncation.";
const isFramed = parent !== window;
const daysByRunUrl = new Map();

const makeUrl = (path, query = {}) =>
  Object.assign(new URL(path, document.baseURI), { search: makeQuery(query) });

const getDagUrl = (dag, prefix = "") => `${AIRFLOW_URL}${prefix}dags/${encodeURIComponent(dag)}`;

const getRoutePath = (dag, route) => `api/${encodeURIComponent(dag)}/${route}`;

/** Fetches JSON with Airflow's login cookie. An error's message is suitable for display. */
export async function fetchJson(path, query) {
  const response = await fetch(makeUrl(path, query)).catch(() => {
    throw new Error("Airflow does not respond");
  });
  if (response.ok) return response.json();
  const { status } = response;
  const { detail } = await response.json().catch(() => ({}));
  const reason = typeof detail === "string" ? detail : detail?.[0]?.msg;
  const message = AUTH_ERRORS[status] ?? reason ?? `Airflow responded with status ${status}`;
  throw Object.assign(new Error(message), { status });
}

/** Fetches one of the page's own routes for the pipeline `dag`. */
export const fetchRoute = (dag, route, query) => fetchJson(getRoutePath(dag, route), query);

/** Links to one download in both formats. `rowCount` is an upper bound on its rows, if known. */
export function renderDownloadLinks(dag, route, query, { label = "Download", rowCount = 0 } = {}) {
  const renderLink = (format, text, title) => {
    const href = makeUrl(getRoutePath(dag, `${route}.${format}`), query);
    return h("a", { href, download: "", title }, text);
  };
  return h(
    "span.download",
    renderLink("xlsx", label, WORKBOOK_TITLE),
    rowCount > MAX_SHEET_ROWS && h("span.warn", " (a sheet ends at 1,048,575 rows)"),
    h("span.muted", " · "),
    renderLink("jsonl", "JSON lines", "All rows, without a limit"),
  );
}

/**
 * The DAG's runs: those in progress, then the others by descending start. `run_after` is not used,
 * since a cleared or backfilled run keeps an old one. A login that may not read runs gets none.
 */
export async function fetchDagRuns(dag) {
  const listRuns = (query) =>
    fetchJson(`${getDagUrl(dag, "api/v2/")}/dagRuns`, { ...query, limit: 50 }).then(
      (page) => page.dag_runs,
      () => [],
    );
  const queries = [{ order_by: "-start_date" }, { state: "queued" }, { state: "running" }];
  const pages = await Promise.all(queries.map(listRuns));
  const runs = new Map(pages.flat().map((run) => [run.dag_run_id, run]));
  const getPriority = ({ state }) => ["queued", "running"].indexOf(state);
  const getStart = ({ start_date }) => Date.parse(start_date) || 0;
  return [...runs.values()]
    .sort((a, b) => getPriority(b) - getPriority(a) || getStart(b) - getStart(a))
    .map(({ dag_run_id, state }) => ({ id: dag_run_id, state }));
}

/** The day that the run's task `resolve_date` returned, if it has run and the login may read it. */
export async function fetchRunDay(dag, runId) {
  const url = `${getDagUrl(dag, "api/v2/")}/dagRuns/${encodeURIComponent(runId)}`;
  if (!daysByRunUrl.get(url)) {
    const xcom = fetchJson(`${url}/taskInstances/resolve_date/xcomEntries/return_value`);
    daysByRunUrl.set(url, (await xcom.catch(() => ({}))).value?.match(/\d{4}-\d\d-\d\d/)?.[0]);
  }
  return daysByRunUrl.get(url);
}

/** Airflow's sandboxed frame may not navigate its parent, so the link uses Airflow's router. */
export function renderRunLink({ dag, runId, taskId }, ...children) {
  const taskPath = taskId ? `/tasks/${encodeURIComponent(taskId)}` : "";
  const href = `${getDagUrl(dag)}/runs/${encodeURIComponent(runId)}${taskPath}`;
  const onclick = interceptClick(() => {
    parent.history.pushState(null, "", href);
    parent.dispatchEvent(new PopStateEvent("popstate"));
  });
  return h("a", { href, onclick: isFramed ? onclick : null, title: runId }, ...children);
}

/** Applies Airflow's theme, or the system's outside Airflow, now and whenever it changes. */
export function watchTheme(onChange) {
  const darkQuery = matchMedia("(prefers-color-scheme: dark)");
  const airflowRoot = parent.document.documentElement;
  const applyTheme = () => {
    const isDark = isFramed ? airflowRoot.classList.contains("dark") : darkQuery.matches;
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    onChange();
  };
  new MutationObserver(applyTheme).observe(airflowRoot, { attributeFilter: ["class"] });
  darkQuery.addEventListener("change", applyTheme);
  applyTheme();
}
