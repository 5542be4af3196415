// Makes nodes. A string is always text, never markup.

/**
 * @template {Element} E
 * @param {E} element
 * @param {string[]} classes
 * @param {(Attributes | Child)[]} parts
 */
function build(element, classes, parts) {
  element.classList.add(...classes);
  for (const part of parts) {
    if (!part) continue;
    if (Array.isArray(part)) build(element, [], part);
    else if (typeof part === "string" || part instanceof Node) element.append(part);
    else {
      for (const [name, value] of Object.entries(part)) {
        if (typeof value === "function") element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
        else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
      }
    }
  }
  return element;
}

/**
 * @template {string} Selector
 * @param {Selector} selector A tag and any classes, such as `p.muted`.
 * @param {...(Attributes | Child)} parts A function under `onclick` or the like is a listener.
 */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return /** @type {Made<Selector>} */ (build(document.createElement(tag), classes, parts));
}

/**
 * @param {string} selector
 * @param {...(Attributes | Child)} parts
 */
export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}

/**
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  build(parent, [], children);
}

/** @type {WeakMap<Element, {key: unknown, drawnFrom: string}>} */
const drawn = new WeakMap();
const FOCUSABLE = "a, button, summary, [tabindex]";

/**
 * Shows `items` in `parent`, and draws again only those that changed. Focus and what was unfolded are kept.
 * @template T
 * @param {Element} parent
 * @param {T[]} items
 * @param {(item: T) => unknown} keyOf
 * @param {(item: T) => Element} draw
 */
export function reconcile(parent, items, keyOf, draw) {
  const before = new Map([...parent.children].map((child) => [drawn.get(child)?.key, child]));
  let focused = document.activeElement;
  const children = items.map((item) => {
    const [key, drawnFrom] = [keyOf(item), JSON.stringify(item)];
    const old = before.get(key);
    if (old && drawn.get(old)?.drawnFrom === drawnFrom) return old;
    const child = draw(item);
    drawn.set(child, { key, drawnFrom });
    const folds = child.querySelectorAll("details");
    for (const [index, fold] of old?.querySelectorAll("details").entries() ?? []) {
      folds[index]?.toggleAttribute("open", fold.open);
    }
    if (focused && old?.contains(focused)) {
      focused = child.querySelectorAll(FOCUSABLE)[[...old.querySelectorAll(FOCUSABLE)].indexOf(focused)];
    }
    return child;
  });
  const kept = new Set(children);
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/**
 * If the end of `pane` was in sight before `change`, it stays in sight.
 * @param {Element} pane
 * @param {() => void} change
 */
export function keepingEnd(pane, change) {
  const wasAtEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 40;
  change();
  if (wasAtEnd) pane.scrollTop = pane.scrollHeight;
}
