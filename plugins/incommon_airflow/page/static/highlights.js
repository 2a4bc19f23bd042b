// The selected day's best entries, and its comparison with the published day before it.

import { fetchRoute, renderDownloadLinks } from "./airflow.js";
import { getLinkScope } from "./answers.js";
import { getJobStyle, h, renderDetails, renderJobKey, renderNotice, setChildren } from "./dom.js";
import { capitalize, formatCount, formatDay, formatNumber } from "./format.js";
import { renderIdLink, renderRequestLink } from "./location.js";

const INITIAL_ENTRY_COUNT = 5;

// The keys of the large comparisons that the user has requested, which a new render repeats.
const requestedKeys = new Set();

export function renderHighlights(job, state) {
  const { output, live, input } = state.cards[job.name];
  if (!output?.highlights) return null;
  const { title, unit, side, best, group_sizes, read_count, row_count, group_count } =
    output.highlights;
  const context = {
    dag: state.dag,
    job,
    query: { day: state.day, job: job.name },
    linkScope: getLinkScope(side, job, state),
    ownerLabels: input.labels.owners,
    decimals: output.highlights.are_counts ? 0 : group_sizes ? 1 : 3,
  };
  const prefix = read_count < row_count ? `the first ${formatNumber(read_count)} of ` : "";
  const extent = group_sizes
    ? formatCount(group_count, "group")
    : prefix + formatCount(row_count, "row");
  const items = best.map((entry, index) => renderEntry(entry, context, group_sizes?.[index]));
  return h(
    "section.panel",
    { ariaLabel: `${job.title}: ${title}`, style: getJobStyle(job) },
    h("div.title", h("h2", title), renderJobKey(job)),
    h(
      "div.best",
      h("h3", "On this day", h("span.muted", unit)),
      h("p.muted", `Of ${extent}.`),
      items.length ? renderList(`best-${job.name}`, items) : h("p.muted", "None."),
      renderDownloadLinks(state.dag, "highlights", context.query, { rowCount: group_count }),
    ),
    output.baseline
      ? renderComparison(output.baseline, live.rows, unit, context)
      : h("div.changes", h("h3", "New"), h("p.muted", "No earlier day is published.")),
  );
}

function renderComparison(baseline, liveRowCount, unit, context) {
  const { dag, job, query, ownerLabels } = context;
  const body = h("div");
  const loadComparison = async () => {
    setChildren(body, h("p.muted", "Comparing…"));
    try {
      const result = await fetchRoute(dag, "comparison", query);
      if (result.key !== baseline.key) {
        setChildren(body, h("p.muted", "One of the two days has just been replaced."));
        return;
      }
      const warning = `The days differ in the settings ${result.settings.join(", ")}.`;
      const changes = (job.has_groups ? renderEvents : renderNewEntries)(result, context, baseline);
      setChildren(body, result.settings.length > 0 && h("p.warn", warning), changes);
    } catch (error) {
      const retry = h("button.link", { onclick: loadComparison }, "Try again");
      setChildren(body, renderNotice("bad", `${capitalize(error.message)}. `, retry));
    }
  };
  if (!baseline.is_large || requestedKeys.has(baseline.key)) loadComparison();
  else {
    const onclick = () => requestedKeys.add(baseline.key) && loadComparison();
    setChildren(body, h("p", h("button.link", { onclick }, "Compare these large outputs")));
  }
  const heading = `${job.has_groups ? "Changes" : "New"} since ${formatDay(baseline.day)}`;
  const rowCount = liveRowCount + baseline.row_count;
  return h(
    "div.changes",
    h("h3", heading, h("span.muted", job.has_groups ? ownerLabels[1] : unit)),
    body,
    renderDownloadLinks(dag, "changes", query, { label: "Download changed rows", rowCount }),
  );
}

function renderNewEntries({ added_count, dropped_count, best }, context) {
  const items = best.map((entry) => renderEntry(entry, context));
  return [
    h("p.muted", `${formatNumber(added_count)} new, and ${formatNumber(dropped_count)} gone.`),
    renderList(`new-${context.job.name}`, items),
  ];
}

function renderEvents({ counts, events }, { dag, job, query }, baseline) {
  const occurred = Object.entries(counts).filter(([, count]) => count);
  if (!occurred.length) return h("p.muted", "No group has changed.");
  const renderEvent = ({ event, group_id, size, previous_group_ids, previous_size }) => {
    const link = group_id
      ? renderIdLink(group_id, query)
      : renderIdLink(previous_group_ids[0], { ...query, day: baseline.day });
    const sizes = (previous_size ? `${formatNumber(previous_size)} → ` : "") + formatNumber(size);
    return h("li", h("span", link, " ", h("span.muted", event)), h("span.figure", sizes));
  };
  const summary = occurred.map(([name, count]) => `${formatNumber(count)} ${name}`).join(", ");
  const rowCount = occurred.reduce((sum, [, count]) => sum + count, 0);
  return [
    h("p.muted", `${summary}.`),
    renderList(`new-${job.name}`, events.map(renderEvent)),
    renderDownloadLinks(
      dag,
      "changes",
      { ...query, events: true },
      { label: "Download events", rowCount },
    ),
  ];
}

function renderEntry([[id, other], figure], { linkScope, ownerLabels, decimals }, groupSize) {
  const ids = [
    renderIdLink(id, linkScope),
    other && [h("span.muted", " and "), renderIdLink(other, linkScope)],
    groupSize && [" ", h("span.muted", formatCount(groupSize, ...ownerLabels))],
  ];
  const link = renderRequestLink({ ...linkScope, id, other }, formatNumber(figure, decimals));
  return h("li", h("span", ids), link);
}

function renderList(id, items) {
  const hidden = items.splice(INITIAL_ENTRY_COUNT);
  const details = hidden.length > 0 && renderDetails(id, `${hidden.length} more`, h("ol", hidden));
  return [h("ol", items), details];
}
