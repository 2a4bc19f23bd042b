// The charts, drawn by uPlot. They are given numbers and dates only, never ids.

import { getElement, getJobStyle, h, renderJobKey, updateSection } from "./dom.js";
import { DAY_MS, formatDay, formatDuration, formatNumber } from "./format.js";

const HEIGHT = 150;
const DASH_LENGTH = 5;
const DAY_TICK_STEPS = [1, 2, 3, 7, 14, 28, 61, 122, 365, 730, 1825, 3650];
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const DAY_TICKS = new Intl.DateTimeFormat("en-GB", {
  day: "numeric",
  month: "short",
  timeZone: "UTC",
});
const MONTH_TICKS = new Intl.DateTimeFormat("en-GB", {
  month: "short",
  year: "numeric",
  timeZone: "UTC",
});

const plots = new Map(); // by container element
const resizeObserver = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries) {
    plots.get(target)?.setSize({ width: contentRect.width, height: HEIGHT });
  }
});

export function updateCharts({ days, jobs, cards }) {
  const histograms = jobs.map((job) => cards[job.name].output?.histogram ?? []);
  const theme = document.documentElement.dataset.theme;
  updateSection("charts", [days, jobs, histograms, theme], () => {
    for (const plot of plots.values()) plot.destroy();
    plots.clear();
    resizeObserver.disconnect();
    return [
      h("div.title", h("h2", "Published days"), jobs.map(renderJobKey)),
      renderChart("Owners in the log", makeTimeSeries(days, jobs, "owners", formatNumber)),
      renderChart("Rows", makeTimeSeries(days, jobs, "rows", formatNumber)),
      renderChart("Run time", makeTimeSeries(days, jobs, "seconds", formatDuration, " s")),
      jobs.map((job, index) => renderHistogram(job, histograms[index])),
    ];
  });
}

const getColour = (name) => getComputedStyle(getElement("charts")).getPropertyValue(`--${name}`);

/** A canvas cannot resolve CSS variables, so they are resolved on the charts' section. */
function getJobColour(job) {
  getElement("charts").style.setProperty("--job", getJobStyle(job)["--job"]);
  return getColour("job");
}

/** `chart.getTooltip(index)` returns the lines that are shown under the pointer. */
function renderChart(caption, chart) {
  const container = h("div", { role: "img", ariaLabel: caption });
  if (!chart) container.append(h("p.muted", "Nothing is published."));
  else {
    const tooltip = h("div.tooltip", { hidden: true });
    const setCursor = ({ cursor: { idx, left }, width }) => {
      tooltip.hidden = idx === null;
      tooltip.textContent = tooltip.hidden ? "" : chart.getTooltip(idx).join("\n");
      tooltip.classList.toggle("left", left > width / 3);
    };
    container.plot = new uPlot(makePlotOptions(chart, setCursor), chart.data, container);
    container.append(tooltip);
    plots.set(container, container.plot);
    resizeObserver.observe(container);
  }
  return h("figure", h("figcaption", caption), container);
}

function makePlotOptions({ x, y, series }, setCursor) {
  const font = `11px ${getComputedStyle(document.body).fontFamily}`;
  const axis = { font, stroke: getColour("muted"), ticks: { show: false } };
  const grid = { stroke: getColour("line"), width: 1 };
  const values = (_, splits) => splits.map((value) => COMPACT.format(value) + (y.unit ?? ""));
  return {
    width: 300,
    height: HEIGHT,
    padding: [10, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    hooks: { setCursor: [setCursor] },
    scales: { x: { time: false, range: x.range }, y: y.scale },
    axes: [
      { ...axis, size: 24, space: 64, grid: { show: false }, ...x.axis },
      { ...axis, size: 48, space: 24, grid, values, ...y.axis },
    ],
    series: [{}, ...series],
  };
}

const makeLinearAxis = (max) => ({ scale: { range: [0, 1.08 * max || 1] } });

/** Logarithmic from 1 up and linear below, so that the value 0 can be plotted. */
function makeSymlogAxis(max) {
  const top = Math.ceil(Math.log10(max));
  const step = Math.ceil(top / 4);
  const powers = Array.from({ length: Math.ceil(top / step) }, (_, n) => 10 ** (top - n * step));
  const splits = [0, ...powers.reverse()];
  return {
    scale: { distr: 4, range: [0, 10 ** top] },
    axis: { splits: () => splits, filter: (_, all) => all },
  };
}

/** The x values are days since 1970. A day without a published output is a gap in its line. */
function makeTimeSeries(days, jobs, metric, formatValue, unit) {
  const daysByX = new Map(days.map((entry) => [Date.parse(entry.day) / DAY_MS, entry]));
  const [first, last] = [Math.min(...daysByX.keys()), Math.max(...daysByX.keys())];
  const xs = Array.from({ length: last - first + 1 }, (_, index) => first + index);
  const lines = jobs.map(({ name }) =>
    xs.map((x) => daysByX.get(x)?.jobs[name].live?.[metric] ?? null),
  );
  if (lines.flat().every((value) => value === null)) return null;
  // On a linear axis, a job with millions of rows would flatten the line of one with thousands.
  const maxima = lines.map((line) => Math.max(...line)).filter(Boolean);
  const max = Math.max(0, ...maxima);
  const makeAxis = max > 10 && max > 20 * Math.min(...maxima) ? makeSymlogAxis : makeLinearAxis;
  const margin = Math.max(0.5, xs.length / 40);
  const formatTick = (x) => (xs.length > 300 ? MONTH_TICKS : DAY_TICKS).format(x * DAY_MS);
  return {
    data: [xs, ...lines],
    x: {
      range: [first - margin, last + margin],
      axis: { incrs: DAY_TICK_STEPS, values: (_, splits) => splits.map(formatTick) },
    },
    y: { ...makeAxis(max), unit },
    series: jobs.map((job, index) => {
      const stroke = getJobColour(job);
      const { rank, count } = findCoincidingLines(lines, index);
      // Coinciding lines alternate in one dash pattern, and their points are concentric.
      const dash = [0, rank, 1, count - 1 - rank].map((n) => n * DASH_LENGTH * devicePixelRatio);
      const size = xs.length > 45 ? 2 : 5 + 3 * (count - 1 - rank);
      const points = { show: true, size, width: 0, fill: stroke };
      return { stroke, width: 2, points, ...(count > 1 && { dash }) };
    }),
    getTooltip: (xIndex) => [
      formatDay(xs[xIndex] * DAY_MS),
      ...jobs.map((job, index) => `${job.title}: ${formatValue(lines[index][xIndex])}`),
    ],
  };
}

/** How many of `lines` mostly have the values of `lines[index]`, and its rank among them. */
function findCoincidingLines(lines, index) {
  const coincides = (line) => {
    const matches = line.flatMap((value, xIndex) => {
      const reference = lines[index][xIndex];
      if (value === null || reference === null) return [];
      return [Math.abs(value - reference) <= reference / 100];
    });
    return 2 * matches.filter(Boolean).length > matches.length;
  };
  const indices = [...lines.keys()].filter((other) => other === index || coincides(lines[other]));
  return { rank: indices.indexOf(index), count: indices.length };
}

function renderHistogram(job, counts) {
  if (!counts.some(Boolean)) return null;
  const getEdge = (bin) => bin / counts.length;
  const start = Math.min(getEdge(counts.findIndex(Boolean)), 0.7);
  const bars = { paths: uPlot.paths.bars({ size: [0.88] }), points: { show: false }, width: 0 };
  return renderChart(`${job.title}: the day's rows by similarity`, {
    data: [counts.map((_, bin) => getEdge(bin + 0.5)), counts],
    x: { range: [start, 1], axis: { space: 40 } },
    y: makeLinearAxis(Math.max(...counts)),
    series: [{ ...bars, fill: getJobColour(job) }],
    getTooltip: (bin) => [
      `${getEdge(bin).toFixed(2)} to ${getEdge(bin + 1).toFixed(2)}: ${formatNumber(counts[bin])}`,
    ],
  });
}
