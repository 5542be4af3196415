// Skills: the project's conversational skills, each with its blocks, prose and tools.

import { get, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { keepFresh, PROJECT_PAUSE_MS } from "../lib/live.js";
import { badge, empty, facts, markCurrent, problemLine, section, table } from "../lib/parts.js";
import { split } from "../lib/split.js";
import { blockGraph } from "./graph.js";

/** @type {(signal: AbortSignal) => View} */
export function skillsView(signal) {
  const [problem, report] = problemLine();
  const [rows, detail] = [h("div.scrolls"), h("div.column.detail")];
  const filter = h("input.grow", {
    type: "search",
    "aria-label": "Filter skills",
    placeholder: "Filter skills",
    oninput: list,
  });
  const master = h("section.column.master", { "aria-label": "List" }, h("search.bar", filter), problem, rows);
  const element = split(master, detail);
  /** @type {Api.Skill[] | undefined} */
  let skills;
  /** @type {string[]} */
  let chosen = [];
  let current = "";

  function list() {
    if (!skills) return;
    const wanted = filter.value.trim().toLowerCase();
    const found = skills.filter(({ id, name, description }) =>
      `${id} ${name} ${description}`.toLowerCase().includes(wanted),
    );
    const group = (/** @type {string} */ title, /** @type {Api.Skill[]} */ skills) =>
      skills.length > 0 && [h("h2.caption", title), h("ul.rows", skills.map(drawRow))];
    fill(
      rows,
      group(
        "This project",
        found.filter((skill) => !skill.built_in),
      ),
      group(
        "Built in",
        found.filter((skill) => skill.built_in),
      ),
      found.length === 0 && empty("Nothing matches"),
    );
    markCurrent(rows, current);
  }

  function showChosen() {
    if (!skills) return;
    const [id, block, step] = chosen;
    const skill = id ? skills.find((skill) => skill.id === id) : skills[0];
    current = skill ? path`#/skills/${skill.id}` : "";
    markCurrent(rows, current);
    const back = h("a.button.back", { href: "#/skills" }, "‹ All");
    fill(
      detail,
      h("div.bar", back, skill && drawHeading(skill)),
      skill ? drawSkill(skill, block, step) : empty("There is no such skill"),
    );
    detail.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }

  async function refresh() {
    /** @type {Api.Project} */
    const project = await get("project", signal);
    const latest = project.skills.toSorted((a, b) => Number(a.built_in) - Number(b.built_in));
    if (JSON.stringify(latest) === JSON.stringify(skills)) return;
    skills = latest;
    list();
    showChosen();
  }

  keepFresh({ refresh, report, signal, pauseMs: PROJECT_PAUSE_MS });
  return {
    element,
    open(path) {
      chosen = path;
      element.classList.toggle("chosen", Boolean(path[0]));
      showChosen();
    },
  };
}

/** @param {Api.Skill} skill */
function drawRow({ id, name, description }) {
  return h(
    "li",
    h("a", { href: path`#/skills/${id}` }, h("strong.clipped", name), h("small.muted.clipped", description)),
  );
}

/** @param {Api.Skill} skill */
function drawHeading({ name, availability, blocks, prose }) {
  const style = blocks.length === 0 ? "prose" : prose.length === 0 ? "scripted" : "prose and blocks";
  return h(
    "h2.row.grow",
    name,
    badge(style),
    availability !== "routable" && badge(availability.replace("_", " "), "warn"),
  );
}

/** @type {(skill: Api.Skill, block?: string, step?: string) => HTMLElement} */
function drawSkill({ id, description, file, built_in, requires, precondition, prose, tools, blocks }, block, step) {
  const code = (/** @type {string | null} */ text) => text && h("code", text);
  const graphs = blocks.map((it) =>
    section(
      `Block ${it.id}`,
      it.description && h("p.muted", it.description),
      h("div.graph", blockGraph(it, it.id === block ? step : undefined)),
    ),
  );
  const paragraphs = prose.map(({ condition, text }) =>
    h("li", condition && h("p.muted", "If ", code(condition)), h("p.prose", text.trim())),
  );
  const toolRows = tools.map((tool) => [
    code(tool.name),
    h("span.prose", tool.description),
    h("span.row", tool.needs_confirmation && badge("confirmation", "warn"), code(tool.requires)),
  ]);
  const about = h(
    "div.stack.about",
    h("p", description),
    facts([
      ["Id", code(id)],
      ["File", !built_in && code(file)],
      ["Requires", code(requires)],
      ["Precondition", code(precondition)],
    ]),
    prose.length > 0 && section("Instructions", h("ul.cards", paragraphs)),
    tools.length > 0 && section("Tools", table(["Tool", "Description", "Gates"], toolRows)),
  );
  return h("div.scrolls.padded", { tabindex: 0 }, h("div.skill", about, h("div.stack.graphs", graphs)));
}
