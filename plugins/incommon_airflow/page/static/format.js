// Formats numbers, durations, days and ids.

export const DAY_MS = 86_400_000;
const MISSING = "–";
const SHORT_ID_LENGTH = 18;

// Created once: a year's table would otherwise create thousands of them.
const NUMBER_FORMAT = new Intl.NumberFormat("en");
const DAY_FIELDS = { weekday: "short", day: "numeric", month: "short", year: "numeric" };
const DAY_FORMAT = new Intl.DateTimeFormat("en-GB", { ...DAY_FIELDS, timeZone: "UTC" });

export function formatNumber(number, decimals = 0) {
  if (typeof number !== "number") return MISSING;
  return decimals ? number.toFixed(decimals) : NUMBER_FORMAT.format(number);
}

export const formatCount = (count, singular, plural = `${singular}s`) =>
  `${formatNumber(count)} ${count === 1 ? singular : plural}`;

export const capitalize = (text) => text[0].toUpperCase() + text.slice(1);

export function formatDuration(seconds) {
  if (typeof seconds !== "number") return MISSING;
  if (seconds < 9.95) return `${seconds.toFixed(seconds < 1 ? 2 : 1)} s`;
  if (seconds < 100) return `${Math.round(seconds)} s`;
  return seconds < 6000 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** Rounds down, so that a recall with one miss is never shown as 100%. */
export function formatRecall(run) {
  const { found, expected } = run?.recall ?? {};
  return expected ? `${Math.floor((1000 * found) / expected) / 10}%` : MISSING;
}

export const formatDay = (day) => DAY_FORMAT.format(new Date(day)).replace(",", "");

/** Truncates a long `id` to the characters around its first difference from `otherId`. */
export function shortenId(id, otherId) {
  const [chars, otherChars] = [[...id], [...otherId]];
  if (chars.length <= SHORT_ID_LENGTH) return id;
  const difference = chars.findIndex((char, index) => char !== otherChars[index]);
  const centred = (difference < 0 ? chars.length : difference) - SHORT_ID_LENGTH / 2;
  const start = Math.max(0, Math.min(centred, chars.length - SHORT_ID_LENGTH));
  const end = start + SHORT_ID_LENGTH;
  return `${start ? "…" : ""}${chars.slice(start, end).join("")}${end < chars.length ? "…" : ""}`;
}
