// The selected day: one card for each job.

import { renderDownloadLinks, renderRunLink } from "./airflow.js";
import { getJobStyle, h, renderBadge, renderDetails, renderNotice } from "./dom.js";
import { capitalize, formatCount, formatDuration, formatNumber, formatRecall } from "./format.js";
import { getJobStatus, getNewestRun } from "./status.js";

const CHECK_TONES = { passed: "good", flagged: "warn", failed: "bad" };
const OVERRIDES_TEXT = "Published with other than the configured settings: ";

export function renderCard(job, { dag, day, cards, dagRuns }) {
  const card = cards[job.name];
  const [run, status] = [getNewestRun(card), getJobStatus(card, job, dagRuns)];
  const target = run?.run_id && { dag, runId: run.run_id };
  const runLink = target && renderRunLink(target, "Open run");
  const engine = `${card.engine === "hadoop" ? "Hadoop" : "local"} engine`;
  const settings = card.settings ? [card.settings, ...card.filters, engine] : [];
  const absence = job.is_enabled
    ? "No run has reached this job on this day."
    : "This job is not in the setting jobs.";
  const staleReason = card.live?.stale_reason;
  return h(
    "article.panel",
    { ariaLabel: job.title, style: getJobStyle(job) },
    h("div.title", h("h2", job.title), renderBadge(status), runLink),
    h("p.muted.settings", [`input ${card.input.name}`, ...settings].join(" · ")),
    !run && h("p.muted", absence),
    card.problem && renderNotice("bad", card.problem),
    staleReason && renderNotice("warn", `The live output is stale: ${staleReason}.`),
    card.output?.overrides &&
      renderNotice("warn", OVERRIDES_TEXT, h("code", card.output.overrides)),
    card.checks && card.attempt && h("p.muted.caption", "This run, which is not published:"),
    card.checks && [renderFigures(run, card), renderTimings(card.timings)],
    card.checks?.filter(({ status }) => status !== "passed").map(renderCheckNotice),
    card.attempt && target && renderOutcome(card, status, target, job),
    card.checks?.length > 0 && renderChecks(card.checks, job),
    run?.bad_lines > 0 &&
      card.skipped &&
      renderSkippedLines(run, card, dag, { day, job: job.name }),
    card.output && renderOutputLocation(card, day),
  );
}

const renderCheckNotice = ({ name, status, detail }) =>
  renderNotice(CHECK_TONES[status], h("b", name), ` ${detail}`);

/** For a run that has not published: the cause, what is live meanwhile, and the advice. */
function renderOutcome({ live, attempt, record }, { tone, advice }, target, job) {
  const verb = tone === "busy" ? "has been published yet" : "was published";
  const text = live
    ? `Nothing new ${verb}: the earlier result is still live. `
    : `Nothing ${verb}. `;
  // A run that a check held back must be cleared from its staging task.
  const isHeldBack = attempt.status === "held_back";
  const taskId = isHeldBack ? job.stage_task : record?.task;
  const taskLink = taskId && renderRunLink({ ...target, taskId }, `Open ${taskId}`);
  return [
    record?.cause && !isHeldBack && renderNotice(tone, record.cause),
    h("p.outcome", h("b", text), advice && `${advice} `, taskLink),
  ];
}

function renderOutputLocation({ output: { url, kept_count }, input, live, attempt }, day) {
  const versions = [
    `. ${formatCount(kept_count, "other version")} kept: `,
    h("code", `incommon versions ${day}`),
  ];
  const owners = formatCount(live.owners, ...input.labels.owners);
  const size = `${owners} and ${formatCount(live.rows, "row")}`;
  const subject = attempt ? `The live output, from an earlier run with ${size},` : "The output";
  return h("p.muted.path", `${subject} is in `, h("code", url), kept_count > 0 && versions);
}

function renderFigures(run, { input, items }) {
  const renderFigure = (label, value, title = "") =>
    h("div", { title }, h("dt", capitalize(label)), h("dd", value));
  const { found, expected } = run.recall ?? {};
  const sample = `${formatNumber(found)} of ${formatNumber(expected)} in the sample`;
  const skipped = h(run.bad_lines ? "span.warn" : "span", formatNumber(run.bad_lines));
  return h(
    "dl.figures",
    renderFigure(input.labels.owners[1], formatNumber(run.owners)),
    renderFigure("Rows", formatNumber(run.rows)),
    run.recall
      ? renderFigure("Recall", formatRecall(run), sample)
      : renderFigure(input.labels.items[1], formatNumber(items)),
    renderFigure("Skipped lines", skipped),
    renderFigure("Time", formatDuration(run.seconds), "All steps, without the time between them"),
  );
}

function renderTimings(timings) {
  const steps = Object.entries(timings);
  const renderSegment = ([title, seconds]) =>
    h("span", { title, style: { "flex-grow": 1000 * seconds } });
  const renderLabel = ([name, seconds]) => h("li", name, h("b", formatDuration(seconds)));
  const bar = h("div.bar", { ariaHidden: "true" }, steps.map(renderSegment));
  return h("div.steps", bar, h("ul", steps.map(renderLabel)));
}

function renderChecks(checks, job) {
  const passedCount = checks.filter((check) => check.status === "passed").length;
  const renderRow = ({ name, status, detail }) =>
    h("tr", h("th", name), h(`td.${CHECK_TONES[status]}`, status), h("td", detail));
  const summary = `${passedCount} of ${formatCount(checks.length, "check")} passed`;
  return renderDetails(`checks-${job.name}`, summary, h("table", checks.map(renderRow)));
}

function renderSkippedLines({ bad_lines }, { skipped }, dag, query) {
  const renderLine = ([file, line, cause, text]) =>
    h("li", h("span.muted", `${file}, line ${line}: ${cause}`), h("code", h("bdi", text)));
  return renderDetails(
    `skipped-${query.job}`,
    formatCount(bad_lines, "skipped line"),
    h("ul.skipped", skipped.map(renderLine)),
    renderDownloadLinks(dag, "skipped", query, { rowCount: bad_lines }),
  );
}
