// The page's state is in the URL's fragment: the pipeline `dag`, the `day`, the number of listed
// `days`, and the lookup request: `id`, `other`, `job`, `item` and `limit`.
// Inside Airflow the page is in a frame, so that URL is the parent window's.

import { h, renderId } from "./dom.js";

const EMPTY_REQUEST = { id: "", other: "", job: "", item: "", limit: "" };
let onChange;

export const getParams = () =>
  Object.fromEntries(new URLSearchParams(parent.location.hash.slice(1)));

export const makeQuery = (values) =>
  new URLSearchParams(Object.entries(values).filter(([, value]) => value));

/** Calls `listener` after each navigation: by a link, by Back and Forward, or by a pasted URL. */
export function watchLocation(listener) {
  onChange = () => {
    syncFrameLocation();
    listener();
  };
  // The parent outlives this frame, and would keep the listener.
  parent.addEventListener("popstate", onChange);
  if (parent !== window) {
    addEventListener("pagehide", () => parent.removeEventListener("popstate", onChange));
  }
  syncFrameLocation();
}

/** Applies `changes` to the parameters, as a new history entry. */
export function pushParams(changes) {
  const href = makeHref({ ...getParams(), ...changes });
  if (href !== parent.location.href) parent.history.pushState(parent.history.state, "", href);
  onChange();
}

/** Applies `changes` to the current history entry. */
export function replaceParams(changes) {
  parent.history.replaceState(parent.history.state, "", makeHref({ ...getParams(), ...changes }));
  syncFrameLocation();
}

export const pushRequest = (request) => pushParams({ ...EMPTY_REQUEST, ...request });

export const renderDayLink = (day, ...children) => renderLink(pushParams, { day }, children);

/** `request` includes the day, so that the link keeps its meaning when later days are published. */
export const renderRequestLink = (request, ...children) =>
  renderLink(pushRequest, request, children);

/** `scope` has the other parameters of the request. Without one, `id` is plain text. */
export const renderIdLink = (id, scope) =>
  scope ? renderRequestLink({ ...scope, id }, renderId(id)) : h("span", renderId(id));

/** Returns a click handler. With a modifier key, the browser follows the link itself. */
export const interceptClick = (action) => (event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  action();
};

function renderLink(navigate, changes, children) {
  const href = makeHref({ dag: getParams().dag, ...changes });
  return h("a", { href, onclick: interceptClick(() => navigate(changes)) }, children);
}

const makeHref = ({ dag, day, ...others }) =>
  new URL(`#${makeQuery({ dag, day, ...others })}`, parent.location.href).href;

/** Once the frame has loaded, Airflow overwrites the parent's fragment with the frame's. */
const syncFrameLocation = () =>
  history.replaceState(history.state, "", parent.location.hash || "#");
