// The lookup form. It only changes the URL, from which the answers are then loaded.

import { fetchRoute } from "./airflow.js";
import { renderResponse } from "./answers.js";
import { getElement, renderNotice, setChildren, updateSection } from "./dom.js";
import { capitalize } from "./format.js";
import { getParams, pushRequest } from "./location.js";

const DEFAULT_LIMIT = 5;
const DEBOUNCE_MS = 150;
const LIST_FORMAT = new Intl.ListFormat("en-GB", { type: "disjunction" });

const form = document.querySelector("#lookup form");
const fields = form.elements;
const answers = getElement("answers");
let state;
let renderedKeys = {}; // of the request on the page, and of the versions that answered it
let debounceTimer;

// A cell that is pasted from a spreadsheet may include a tab. The server trims spaces.
const readField = (field) => field.value.replace(/^\t+|\t+$/g, "");

form.addEventListener("submit", (event) => {
  event.preventDefault();
  renderedKeys = {};
  const other = fields.other.value.trim() && readField(fields.other);
  pushRequest({ day: state.day, id: readField(fields.id), other, job: fields.job.value });
});

for (const field of [fields.id, fields.other]) {
  field.addEventListener("input", () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(loadCompletions, DEBOUNCE_MS, field);
  });
}

async function loadCompletions(field) {
  const { value } = field;
  const query = { prefix: value.trimStart(), day: state.day, job: fields.job.value };
  const ids = query.prefix ? await fetchRoute(state.dag, "ids", query).catch(() => []) : [];
  if (field.value === value)
    setChildren(
      getElement("ids"),
      ids.map((id) => new Option("", id)),
    );
}

/** Reloads the answers when the request changes, and when the day is rerun or rolled back. */
export async function updateLookup(newState) {
  state = newState;
  updateForm(state);
  const { id, other, job, item, limit = DEFAULT_LIMIT } = getParams();
  const request = { day: state.day, id, other, job, item };
  const earlierDays = state.days.filter(({ day }) => day < state.day).map(({ jobs }) => jobs);
  const listLiveVersions = (jobs) => Object.values(jobs).map((job) => job.live);
  const keys = {
    request: JSON.stringify([state.dag, request]),
    // A group's history also depends on the earlier days.
    versions: JSON.stringify([limit, [state.cards, ...earlierDays].map(listLiveVersions)]),
  };
  const isNewRequest = keys.request !== renderedKeys.request;
  if (!isNewRequest && keys.versions === renderedKeys.versions) return;
  renderedKeys = keys;
  if (isNewRequest) {
    for (const name of ["id", "other"]) fields[name].value = request[name] ?? "";
    // A link names its job, but that must not restrict the id that is typed next.
    if (fields.job.value !== job) fields.job.value = "";
  }
  answers.ariaBusy = "true";
  const content = id && (await loadAnswers({ ...request, limit }, newState));
  if (renderedKeys !== keys) return;
  setChildren(answers, content).ariaBusy = "false";
  const { top } = form.getBoundingClientRect();
  if (id && isNewRequest && (top < 0 || top > innerHeight / 2))
    getElement("lookup").scrollIntoView();
}

const loadAnswers = (request, state) =>
  fetchRoute(state.dag, "answers", request).then(
    (response) => renderResponse(response, request.limit, state),
    ({ status, message }) =>
      renderNotice(status === 404 ? "neutral" : "bad", `${capitalize(message)}.`),
  );

function updateForm({ jobs, cards }) {
  const getLabels = ({ name, of }) =>
    [of, "items"].map((side) => cards[name].input.labels[side][0]);
  fields.id.placeholder = capitalize(LIST_FORMAT.format(new Set(jobs.flatMap(getLabels))));
  updateSection("jobs", jobs, () => [
    new Option("Every job", ""),
    jobs.map((job) => new Option(job.title, job.name)),
  ]);
}
