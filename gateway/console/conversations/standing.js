// Where a conversation stands: its skill stack, its gates and its memory.

import { path } from "../lib/api.js";
import { h, reconcile } from "../lib/dom.js";
import { badge, facts, literal, section } from "../lib/parts.js";

export function standingPanel() {
  const element = h("div.standing");
  /** @param {Api.Standing} standing */
  const show = (standing = { stack: [], gates: [], memory: [] }) => reconcile(element, [standing], () => 0, draw);
  show();
  return { element, show };
}

/** @param {Api.Standing} standing */
function draw({ stack, gates, memory }) {
  const listed = (/** @type {HTMLElement[]} */ items, /** @type {string} */ none) =>
    items.length > 0 ? h("ul.cards", items) : h("p.muted", none);
  const shutFirst = gates.toSorted((a, b) => Number(a.is_open) - Number(b.is_open));
  const entries = facts(memory.map(({ key, value }) => [h("code", key), literal(value)]));
  return h(
    "div",
    section("Skill stack", listed(stack.toReversed().map(frame), "No skill is running.")),
    section("Gates", listed(shutFirst.map(gate), "No condition applies here.")),
    section("Memory", memory.length > 0 ? entries : h("p.muted", "Nothing is set.")),
  );
}

/** @type {(frame: Api.Frame, depth: number) => HTMLElement} */
function frame({ skill, parked, block, step, confirming }, depth) {
  const state = parked ? badge("parked") : depth === 0 ? badge("active", "good") : badge("waiting");
  const href = block && step ? path`#/skills/${skill}/${block}/${step}` : path`#/skills/${skill}`;
  return h(
    "li",
    h("p.row", h("a.grow", { href }, skill), state),
    step && h("p.muted", "At ", h("code", `${block} › ${step}`)),
    confirming && h("p.muted", "Awaits a yes to run ", h("code", confirming)),
  );
}

/** @param {Api.Gate} gate */
function gate({ kind, name, is_open, requires, values, error }) {
  const reasons = Object.entries(values).map(([key, value]) =>
    h("p.muted", h("code", key), " is ", value === null ? "not set" : literal(value)),
  );
  return h(
    "li",
    h(
      "p.row",
      h("span.grow", name, h("span.muted", ` ${kind}`)),
      is_open ? badge("open", "good") : badge("shut", "warn"),
    ),
    h("p.muted", "Requires ", h("code", requires)),
    !is_open && reasons,
    error && h("p.problem", error),
  );
}
