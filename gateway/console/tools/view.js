// Tools: the catalog, by skill or by operation.

import { kindBadge } from "../conversations/steps.js";
import { get } from "../lib/api.js";
import { fill, h, reconcile } from "../lib/dom.js";
import { keepFresh, PROJECT_PAUSE_MS } from "../lib/live.js";
import { badge, empty, markCurrent, problemLine, section, table } from "../lib/parts.js";
import { drawSecret } from "./secrets.js";
import { openTest } from "./test.js";

/** @type {(signal: AbortSignal) => View} */
export function toolsView(signal) {
  const [problem, report] = problemLine();
  const tabs = h(
    "nav.tabs",
    { "aria-label": "Catalog" },
    h("a", { href: "#/tools" }, "By skill"),
    h("a", { href: "#/tools/operations" }, "By operation"),
  );
  const filter = h("input", {
    type: "search",
    "aria-label": "Filter operations",
    placeholder: "Filter operations",
    oninput: show,
  });
  const [content, nothing] = [h("div.stack"), h("div")];
  /** @type {Api.CatalogSkill[] | undefined} */
  let skills;
  let isByOperation = false;

  function show() {
    if (!skills) return;
    const wanted = filter.value.trim().toLowerCase();
    const matches = (/** @type {Api.Operation} */ { name, description }) =>
      `${name} ${description}`.toLowerCase().includes(wanted);
    const found = skills
      .map((skill) => ({ ...skill, operations: skill.operations.filter(matches) }))
      .filter((skill) => !wanted || skill.operations.length > 0);
    if (isByOperation) reconcile(content, found.length > 0 ? [found] : [], () => 0, drawOperations);
    else
      reconcile(
        content,
        found,
        (skill) => skill.name,
        (skill) => drawSkill(skill, load),
      );
    const advice = [
      "Add one with ",
      h("code", "maestro skills add web-research"),
      ", or write one with ",
      h("code", "maestro skills new"),
      ". A skill's own tools are under Skills.",
    ];
    fill(
      nothing,
      found.length === 0 && (wanted ? empty("Nothing matches") : empty("This project has no catalog skills", advice)),
    );
  }

  async function refresh() {
    skills = /** @type {{skills: Api.CatalogSkill[]}} */ (await get("catalog", signal)).skills;
    show();
  }

  const load = () => refresh().catch(report);
  // Connect ends in another tab.
  addEventListener("focus", load, { signal });
  keepFresh({ refresh, report, signal, pauseMs: PROJECT_PAUSE_MS });
  return {
    element: h(
      "div.column",
      h("div.bar.spread", tabs, filter),
      problem,
      h("div.scrolls.padded", h("div.page", content, nothing)),
    ),
    open([name]) {
      isByOperation = name === "operations";
      markCurrent(tabs, isByOperation ? "#/tools/operations" : "#/tools");
      show();
    },
  };
}

/** @param {Api.Operation} operation */
function testButton(operation) {
  const { name, ready } = operation;
  return h(
    "button",
    {
      "aria-label": `Test ${name}`,
      disabled: !ready,
      title: !ready && "A secret is missing",
      onclick: () => openTest(operation),
    },
    "Test",
  );
}

/** @param {boolean} ready */
const readiness = (ready) => (ready ? badge("ready", "good") : badge("needs a secret", "warn"));

/** @type {(skill: Api.CatalogSkill, changed: () => void) => HTMLElement} */
function drawSkill({ name, version, description, ready, secrets, operations }, changed) {
  const rows = operations.map((it) =>
    h(
      "li",
      h("div.grow", h("p.row", h("code", it.id), kindBadge(it.kind)), h("p.muted", it.description)),
      testButton(it),
    ),
  );
  return h(
    "article.card.stack",
    { "aria-label": name },
    h("div", h("h2.row", name, h("small.muted.grow", version), readiness(ready)), h("p.muted", description)),
    h(
      "div.pair",
      section("Operations", h("ul.entries", rows)),
      section(
        "Secrets",
        secrets.length > 0
          ? h(
              "ul.entries",
              secrets.map((secret) => drawSecret(name, secret, changed)),
            )
          : h("p.muted", "It needs none."),
      ),
    ),
  );
}

/** @param {Api.CatalogSkill[]} skills */
function drawOperations(skills) {
  const rows = skills
    .flatMap((skill) => skill.operations)
    .map((it) => [
      h("code", it.name),
      kindBadge(it.kind),
      h("span.prose", it.description),
      readiness(it.ready),
      testButton(it),
    ]);
  return h("div.card", table(["Operation", "Kind", "Description", "Secrets", "Run"], rows));
}
