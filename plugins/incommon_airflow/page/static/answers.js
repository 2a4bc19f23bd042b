// Renders the answers to a lookup. Every algorithm's answer has the same fields.

import { fetchRoute, renderDownloadLinks } from "./airflow.js";
import { getJobStyle, h, renderId, renderJobKey, renderMeter } from "./dom.js";
import { renderNotice, setChildren } from "./dom.js";
import { capitalize, formatDay, formatNumber, shortenId } from "./format.js";
import { renderGraph } from "./graph.js";
import { pushParams, renderIdLink, renderRequestLink } from "./location.js";

const MAX_LIMIT = 1000;
const INITIAL_ID_COUNT = 12;

export function renderResponse({ answers, unpublished, problems }, limit, state) {
  return [
    problems.map((problem) => renderNotice("bad", `${problem}.`)),
    answers.map((answer) => renderAnswer(answer, limit, state)),
    unpublished.map((message) => h("p.muted", `${message}.`)),
  ];
}

/**
 * The request parameters for a link to one of the "owners" or "items" that `job` shows. A job of
 * items cannot look up an owner that is not an item, so another job on its input must, if any.
 */
export function getLinkScope(side, job, { day, jobs, cards }) {
  const { name, items_are_owners } = cards[job.name].input;
  if (side === "items") return { day, job: job.name, item: job.of === "owners" };
  const hasOwners = (other) =>
    other.of === "owners" && cards[other.name].output && cards[other.name].input.name === name;
  const target = job.of === "owners" || items_are_owners ? job : jobs.find(hasOwners);
  return target && { day, job: target.name };
}

function renderAnswer(answer, limit, state) {
  const { id, other, noun, summary, filters, caption, lists, entries, total } = answer;
  const job = state.jobs.find(({ name }) => name === answer.job);
  const scope = { day: state.day, job: job.name };
  const request = { ...scope, id, other, item: answer.kind === "item" };
  const getScope = (side) => getLinkScope(side, job, state);
  const title = other
    ? [renderIdLink(id, scope), " and ", renderIdLink(other, scope)]
    : [`${capitalize(noun)} `, renderId(id)];
  const onclick = () => pushParams({ limit: Math.min(5 * limit, MAX_LIMIT) });
  const rowCount = Math.max(total, ...lists.map(({ ids }) => ids.count));
  const renderEntry = (entry) => {
    const comparison = entry.side === job.of && { ...scope, id, other: entry.id };
    const score = entry.score !== null && formatNumber(entry.score, entry.decimals);
    const heading = [
      renderIdLink(entry.id, getScope(entry.side)),
      h("div.score", renderMeter(entry.strength), score),
      entry.note && h("small.muted", entry.note),
    ];
    return h(
      "li",
      h("div", heading),
      renderLists(entry.reasons, [id, entry.id], getScope, { comparison }),
    );
  };
  const initialCount = Math.max(INITIAL_ID_COUNT, limit);
  return h(
    "div.answer",
    { style: getJobStyle(job) },
    h(
      "div.title",
      h("h3", title, " ", h("span.muted", `on ${formatDay(state.day)}`)),
      renderJobKey(job),
      renderDownloadLinks(state.dag, "answers", request, { rowCount }),
    ),
    h("p", summary),
    filters.length > 0 && h("p.muted", `On this day, ${filters.join("; ")}.`),
    caption && h("p", `${caption}.`),
    lists.length > 0 && renderLists(lists, [id, other], getScope, { initialCount }),
    entries.length > 0 && h("ol", entries.map(renderEntry)),
    (entries.length < total || lists.some(isTruncatedByLimit)) &&
      h(
        "p.muted",
        total > 0 && `The best ${formatNumber(entries.length)} of ${formatNumber(total)}. `,
        limit < MAX_LIMIT && h("button.link", { onclick }, "Show more"),
      ),
    answer.has_graph && renderFigures(answer.history !== null, state.dag, request, scope),
  );
}

/** No list has more than MAX_LIMIT ids, whatever the limit. */
const isTruncatedByLimit = ({ ids }) => ids.listed.length < Math.min(ids.count, MAX_LIMIT);

/** A group's graph and history load at once. Another graph costs a search, so it needs a click. */
function renderFigures(isGroup, dag, request, scope) {
  const loadFigure = (route, render) => {
    const element = h("div", h("p.muted", "Loading…"));
    fetchRoute(dag, route, request).then(
      (result) => setChildren(element, render(result, scope)),
      (error) => setChildren(element, renderNotice("bad", `${capitalize(error.message)}.`)),
    );
    return element;
  };
  const loadGraph = () => loadFigure("graph", renderGraph);
  if (isGroup) return h("div.group", loadGraph(), loadFigure("history", renderHistory));
  const details = h("details", h("summary", "Graph of the neighbours"));
  details.addEventListener("toggle", () => details.append(loadGraph()), { once: true });
  return details;
}

function renderHistory(history, { job }) {
  const maxSize = Math.max(...history.map(({ size }) => size));
  const renderRow = ({ day, size, group_id }) =>
    h(
      "tr",
      h("th", formatDay(day)),
      h("td.number", formatNumber(size)),
      h("td", renderMeter(size / maxSize)),
      h("td", group_id ? renderIdLink(group_id, { day, job }) : h("span.muted", "no group")),
    );
  return h("table.history", h("caption", "Size and id by day"), history.map(renderRow));
}

/** `pair` has the ids that the lists compare. A heading shortens one to where they differ. */
function renderLists(lists, pair, getScope, options) {
  const renderHeading = ({ label, subject, heading, ids }) => {
    if (heading) return h("b", heading);
    const otherId = pair.find((id) => id !== subject) ?? "";
    const suffix = subject && [" ", renderId(subject, shortenId(subject, otherId))];
    return [h("span", capitalize(label), suffix), h("b", formatNumber(ids.count))];
  };
  const renderList = (list) => [
    h("dt", renderHeading(list)),
    renderIds(list, getScope(list.side), options),
  ];
  return h("dl.lists", lists.map(renderList));
}

/** The first ids, then a button for the other listed ones or a link to the request `comparison`. */
function renderIds({ ids, is_shared }, scope, { comparison, initialCount = INITIAL_ID_COUNT }) {
  const { count, listed } = ids;
  const element = h(is_shared ? "dd.shared" : "dd");
  const renderRemainder = (shownCount) => {
    const text = `${formatNumber(count - shownCount)} more`;
    if (comparison && listed.length < count) return renderRequestLink(comparison, text);
    const onclick = () => showIds(Infinity);
    if (shownCount < listed.length) return h("button.link", { onclick }, text);
    return h("span.muted", shownCount < MAX_LIMIT ? text : `${text}, which the download has`);
  };
  const showIds = (maxCount) => {
    const chips = listed.slice(0, maxCount).map((id) => renderIdLink(id, scope));
    for (const chip of chips) chip.className = "chip";
    setChildren(
      element,
      chips,
      chips.length < count && renderRemainder(chips.length),
      !count && "none",
    );
  };
  showIds(initialCount);
  return element;
}
