// Builds elements from text only. Nothing on this page parses HTML, so an id cannot become markup.

/** `h("td.number", {title: "Rows"}, "12")`. The properties are optional. */
export function h(selector, ...args) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const { style = {}, ...properties } = args[0]?.constructor === Object ? args.shift() : {};
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  return setChildren(Object.assign(element, properties), args);
}

/** Flattens `children`, and omits the falsy ones. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const getElement = (id) => document.getElementById(id);

const renderedInputs = new Map();

/** Replaces the children of the element `id` if `inputs` have changed. Open <details> stay open. */
export function updateSection(id, inputs, renderChildren) {
  const [section, key] = [getElement(id), JSON.stringify(inputs)];
  if (renderedInputs.get(id) === key) return;
  renderedInputs.set(id, key);
  const openIds = [...section.querySelectorAll("details[open]")].map((details) => details.id);
  for (const details of setChildren(section, renderChildren()).querySelectorAll("details")) {
    details.open = openIds.includes(details.id);
  }
}

/** `id` identifies the element across calls of `updateSection`. */
export const renderDetails = (id, summary, ...children) =>
  h("details", { id }, h("summary", summary), children);

export const renderNotice = (tone, ...children) => h(`p.notice.${tone}`, ...children);

export const renderBadge = ({ tone, label }) => h(`span.badge.${tone}`, label);

export const renderMeter = (fraction) =>
  h("span.meter", h("span", { style: { width: `${100 * fraction}%` } }));

// <bdi> keeps an id's right-to-left marks from reordering the words around it.
export const renderId = (id, text = id) => h("bdi.id", { title: id }, text);

/** The style that gives an element the job's colour. Beyond the theme's, hues are generated. */
export function getJobStyle({ index }) {
  const generated = `oklch(var(--job-lightness) 0.15 ${(index * 137.5 + 280) % 360})`;
  return { "--job": `var(--job${index}, ${generated})` };
}

export const renderJobKey = (job) => h("span.key", { style: getJobStyle(job) }, job.title);
