// What a model was sent.

import { get, path } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { pretty } from "../lib/format.js";
import { facts, fold, masked, problemLine, section } from "../lib/parts.js";

const CHANGED =
  "The project has changed since this turn. This prompt was rebuilt from today's files, so it differs from the one that was sent.";

/** @type {(conversation: string, seq: number) => void} */
export function showPrompt(conversation, seq) {
  const [body, [problem, report]] = [h("div.stack"), problemLine()];
  openDialog("Prompt", problem, body).classList.add("wide");
  get(path`conversations/${conversation}/prompts/${seq}`).then(
    (prompt) => fill(body, draw(/** @type {Api.Prompt} */ (prompt))),
    report,
  );
}

/** @param {Api.Prompt} prompt */
function draw({ is_exact, system, situation, messages, tools }) {
  const history = messages.map(({ role, text, calls = [] }) => {
    const lines = [text, ...calls.map(({ tool, input }) => `${tool}(${JSON.stringify(input)})`)];
    return /** @type {[Child, Child]} */ ([role, h("span.prose", masked(lines.filter(Boolean).join("\n")))]);
  });
  const offered = tools.map(({ name, description, parameters }) =>
    fold([h("code", name), h("span.muted.glimpse", description)], () => [
      h("p.prose", description),
      h("pre", pretty(parameters)),
    ]),
  );
  return [
    !is_exact && h("p.notice", CHANGED),
    section("System", h("pre", masked(system))),
    situation && section("Situation", h("pre", masked(situation))),
    messages.length > 0 && section("Messages", facts(history)),
    tools.length > 0 && section("Tools", offered),
  ];
}
