// The frame: which view the address names, and the keys that work everywhere.

import { conversationsView } from "./conversations/view.js";
import { get } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { oneAtATime } from "./lib/live.js";
import { markCurrent } from "./lib/parts.js";
import { overviewView } from "./overview/view.js";
import { skillsView } from "./skills/view.js";
import { toolsView } from "./tools/view.js";
import { tryView } from "./try/view.js";

/** @type {{title: string, make: (signal: AbortSignal) => View}[]} */
const VIEWS = [
  { title: "Try", make: tryView },
  { title: "Conversations", make: conversationsView },
  { title: "Skills", make: skillsView },
  { title: "Tools", make: toolsView },
  { title: "Overview", make: overviewView },
];

const part = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const addressOf = (/** @type {{title: string}} */ view) => `#/${view.title.toLowerCase()}`;
const nextSignal = oneAtATime(new AbortController().signal);
/** @type {(View & {title: string}) | undefined} */
let shown;

/** @param {string} segment */
function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function route() {
  const [, name, ...rest] = location.hash.split("/");
  const view = VIEWS.find((view) => addressOf(view) === `#/${name}`) ?? VIEWS[0];
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (shown?.title !== view.title) {
    const isFirst = !shown;
    shown = { ...view.make(nextSignal()), title: view.title };
    fill(part("main"), h("h1.unseen", view.title), shown.element);
    markCurrent(part("nav"), addressOf(view));
    document.title = `${view.title} · Maestro`;
    if (!isFirst) part("main").focus();
  }
  shown.open?.(rest.map(decode));
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  if (event.ctrlKey || event.metaKey || event.altKey || target.closest("dialog")) return;
  if (target.matches("input:not([type=checkbox]), textarea, select")) {
    if (event.key === "Escape") part("main").focus();
    return;
  }
  const view = VIEWS[Number(event.key) - 1];
  if (view) location.hash = addressOf(view);
  if (event.key === "/") {
    event.preventDefault();
    part("main input")?.focus();
  }
}

fill(
  part("nav"),
  VIEWS.map((view, index) =>
    h("a", { href: addressOf(view), "aria-keyshortcuts": index + 1, title: `Press ${index + 1}` }, view.title),
  ),
);
addEventListener("hashchange", route);
addEventListener("keydown", shortcut);
route();
/** @type {Api.Project} */
const project = await get("project");
fill(part("#project"), h("span", { title: `Maestro ${project.version}` }, project.id));
