// Small pieces that several views use.

import { fill, h } from "./dom.js";

export const MASK = "[private]";

/**
 * Sets apart what the daemon has masked.
 * @param {string} text
 */
export function masked(text) {
  return text.split(MASK).map((part, index) => [index > 0 && h("span.mask", MASK), part]);
}

/** @type {(text: string, tone?: string) => HTMLElement} */
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);

/** @param {unknown} value */
export const literal = (value) => h("code", masked(value === MASK ? MASK : JSON.stringify(value)));

/** @type {(title: string, ...advice: Child[]) => HTMLElement} */
export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", advice));

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export const section = (title, ...children) => h("section.group", h("h3", title), children);

/** @param {[Child, Child][]} rows */
export const facts = (rows) =>
  h(
    "dl.facts",
    rows.map(([name, value]) => value && h("div", h("dt", name), h("dd", value))),
  );

/** @type {(headings: string[], rows: Child[][]) => HTMLElement} */
export function table(headings, rows) {
  const heading = (/** @type {string} */ text) => h("th", { scope: "col" }, text);
  const row = (/** @type {Child[]} */ cells) =>
    h(
      "tr",
      cells.map((cell) => h("td", cell)),
    );
  return h("table", h("thead", h("tr", headings.map(heading))), h("tbody", rows.map(row)));
}

/**
 * Its content is made when it is first unfolded.
 * @param {Child} summary
 * @param {() => Child} content
 */
export function fold(summary, content) {
  const details = h("details", h("summary", summary));
  details.addEventListener("toggle", () => details.append(h("div.unfolded", content())), { once: true });
  return details;
}

/**
 * A place for an error, and the function that shows or clears one. The third is for refreshes: one that works
 * clears the line only if the last one failed, so it does not wipe out the error of what the operator did.
 */
export function problemLine() {
  const line = h("p.problem", { role: "alert", hidden: true });
  /** @param {unknown} [error] */
  const report = (error) => {
    const text = error instanceof Error ? error.message : String(error ?? "");
    line.hidden = !text;
    if (text !== line.textContent) fill(line, text);
  };
  let wasStale = false;
  /** @param {unknown} [error] */
  const reportStale = (error) => {
    if (error || wasStale) report(error);
    wasStale = Boolean(error);
  };
  return /** @type {const} */ ([line, report, reportStale]);
}

/**
 * A listener that does `work` once at a time, with the control marked as busy.
 * @param {(error?: unknown) => void} report
 * @param {() => Promise<unknown>} work
 */
export function action(report, work) {
  return async (/** @type {Event} */ event) => {
    event.preventDefault();
    const control = /** @type {HTMLElement} */ (event.currentTarget);
    if (control.ariaBusy) return;
    control.ariaBusy = "true";
    report();
    await work().catch(report);
    control.ariaBusy = null;
  };
}

/**
 * Marks the link to `address` as the current one.
 * @param {Element} parent
 * @param {string} address
 */
export function markCurrent(parent, address) {
  for (const link of parent.querySelectorAll("a")) {
    link.ariaCurrent = link.getAttribute("href") === address ? "page" : null;
  }
}
