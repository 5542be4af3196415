// Modal dialogs. The browser holds the focus inside, closes on Escape and gives the focus back.

import { h } from "./dom.js";
import { action, problemLine } from "./parts.js";

/**
 * @param {string} title
 * @param {...Child} content
 */
export function openDialog(title, ...content) {
  const close = h("button.quiet", { type: "button", onclick: () => dialog.close() }, "Close");
  const body = h("div.stack", content);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title }, h("header", h("h2", title), close), body);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  /** @type {HTMLElement | null} */ (body.querySelector("input, select, textarea"))?.focus();
  return dialog;
}

/**
 * For what cannot be undone.
 * @param {string} title
 * @param {string} consequence
 * @param {() => Promise<unknown>} work
 */
export function confirmDeletion(title, consequence, work) {
  const [problem, report] = problemLine();
  const confirm = h("button.danger", { onclick: action(report, () => work().then(() => dialog.close())) }, "Delete");
  const cancel = h("button", { onclick: () => dialog.close() }, "Cancel");
  const dialog = openDialog(title, h("p", consequence), problem, h("div.row", confirm, cancel));
}
