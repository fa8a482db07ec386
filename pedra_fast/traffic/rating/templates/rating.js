"use strict";
const QUESTIONS = {
  generator: {
    initial: ["Initial state", "The removal or insertion is made, fits the lane, the perspective and the road, and lasts."],
    behavior: ["Behaviour", "Each controlled actor keeps to its corridor, moves as asked, and reaches its exit if it must."],
    relation: ["Relation", "They pass in the order asked for, and not through each other."],
    preservation: ["Preservation", "Everyone else, the camera and the background stay as they were. Nobody appears or vanishes."],
  },
  editor: {
    completion: ["Completion", "The actor is gone without a trace, or is there and belongs to the scene."],
    geometry: ["Geometry", "Its place, heading, scale and contact with the road fit its lane."],
    preservation: ["Preservation", "Everything else is as it was."],
  },
};
const STILLS = { 1: "observed", 2: "anchor", 3: "overlay" };
const byId = (id) => document.getElementById(id);
const work = JSON.parse(byId("work").textContent);
const storageKey = `pedra-ratings-${work.key}`;
let ratings = {};
let place = 0;

const answersOf = (item) => ratings[item.name] ?? {};
const openQuestion = (item) => item.questions.find((name) => !answersOf(item)[name]);
const firstOpen = () => Math.max(work.items.findIndex(openQuestion), 0);

function made(tag, text, ...children) {
  const element = document.createElement(tag);
  element.append(text, ...children);
  return element;
}

function questionRow(item, name) {
  const [title, rule] = QUESTIONS[item.stage][name];
  const row = made("li", made("b", title), made("small", rule));
  for (const value of ["pass", "fail"]) {
    const votes = item.votes ? ` (${item.votes[name][value] ?? 0} said so)` : "";
    const button = Object.assign(made("button", value + votes), { value });
    button.setAttribute("aria-pressed", answersOf(item)[name] === value);
    // The rubric has an order, so no question may be skipped.
    button.disabled = !answersOf(item)[name] && name !== openQuestion(item);
    button.onclick = () => answer(name, value);
    row.append(button);
  }
  if (name === openQuestion(item)) row.setAttribute("aria-current", "step");
  return row;
}

function show() {
  const item = work.items[place];
  const done = work.items.filter((entry) => !openQuestion(entry)).length;
  byId("place").textContent = `${place + 1} of ${work.items.length}; ${done} done`;
  Object.assign(byId("progress"), { max: work.items.length, value: done });
  for (const name of ["video", "edited", ...Object.values(STILLS)]) {
    const element = byId(name);
    (element.closest("figure") ?? element).hidden = !item.media[name];
    if (item.media[name] && element.getAttribute("src") !== item.media[name]) element.src = item.media[name];
  }
  byId("task").replaceChildren(...item.task.map((line) => made("li", line)));
  byId("questions").replaceChildren(...item.questions.map((name) => questionRow(item, name)));
  if (done === work.items.length) byId("notice").textContent = "All done. Save your ratings.";
}

function keep() {
  byId("notice").textContent = "";
  try {
    localStorage.setItem(storageKey, JSON.stringify(ratings));
  } catch {
    byId("notice").textContent = "This browser keeps nothing. Save before you close the page.";
  }
  show();
}

function go(step) {
  place = Math.min(Math.max(place + step, 0), work.items.length - 1);
  show();
}

function answer(name, value) {
  const item = work.items[place];
  if (!name) return;
  const isLast = name === openQuestion(item) && name === item.questions.at(-1);
  ratings[item.name] = { ...answersOf(item), [name]: value };
  keep();
  if (isLast) go(1);
}

function undo() {
  if (!Object.keys(answersOf(work.items[place])).length) go(-1);
  const item = work.items[place];
  delete answersOf(item)[item.questions.findLast((name) => answersOf(item)[name])];
  keep();
}

function save() {
  const { rater, is_adjudication } = work;
  const text = JSON.stringify({ record: "ratings", version: 1, rater, is_adjudication, ratings }, null, 1);
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  Object.assign(made("a", ""), { href, download: `${rater}.json` }).click();
}

async function load(file) {
  const saved = await file.text().then(JSON.parse).catch(() => null);
  const known = work.items.filter((item) => saved?.rater === work.rater && saved.ratings?.[item.name]);
  for (const item of known) ratings[item.name] = saved.ratings[item.name];
  place = firstOpen();
  keep();
  if (!known.length) byId("notice").textContent = "That file was not saved from this page.";
}

const KEYS = {
  y: () => answer(openQuestion(work.items[place]), "pass"),
  n: () => answer(openQuestion(work.items[place]), "fail"),
  backspace: undo,
  arrowleft: () => go(-1),
  arrowright: () => go(1),
  " ": () => (byId("video").paused ? byId("video").play().catch(() => {}) : byId("video").pause()),
  s: save,
};
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  byId(STILLS[event.key])?.classList.add("large");
  const act = KEYS[event.key.toLowerCase()];
  if (!act) return;
  event.preventDefault();
  // A key that is held would rate outputs that nobody has seen.
  if (!event.repeat) act();
}, true);
document.addEventListener("keyup", (event) => byId(STILLS[event.key])?.classList.remove("large"));
byId("back").onclick = KEYS.arrowleft;
byId("next").onclick = KEYS.arrowright;
byId("save").onclick = save;
byId("load").onchange = (event) => event.target.files[0] && load(event.target.files[0]);

try {
  ratings = JSON.parse(localStorage.getItem(storageKey)) ?? {};
} catch {
  // `keep` says so at the first answer.
}
place = firstOpen();
show();
