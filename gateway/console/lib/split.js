// A list beside the item that is chosen. The arrow keys move within the list, and between the two.

import { h } from "./dom.js";

/**
 * @param {HTMLElement} list
 * @param {HTMLElement} detail
 */
export function split(list, detail) {
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const from = /** @type {HTMLElement} */ (event.target);
    /** @type {HTMLElement[]} */
    const links = [...list.querySelectorAll("a")];
    const [place, pane] = [links.indexOf(from), /** @type {HTMLElement | null} */ (detail.querySelector(".scrolls"))];
    /** @type {Record<string, HTMLElement | null | undefined>} */
    let moves = {};
    if (place >= 0) moves = { ArrowDown: links[place + 1], ArrowUp: links[place - 1], ArrowRight: pane };
    else if (from.matches("[type=search]")) moves = { ArrowDown: links[0] };
    else if (from === pane) moves = { ArrowLeft: links.find((link) => link.ariaCurrent) ?? links[0] };
    moves[event.key]?.focus();
    if (event.key in moves) event.preventDefault();
  }
  return h("div.split", { onkeydown }, list, detail);
}
