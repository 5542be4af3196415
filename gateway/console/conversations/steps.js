// One line of a timeline for each kind of step.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount, duration, pretty } from "../lib/format.js";
import { badge, fold, literal, masked, section } from "../lib/parts.js";
import { showPrompt } from "./prompt.js";

/** @type {Record<string, [string, string]>} */
const STATUSES = {
  running: ["running", "plain"],
  failed: ["failed", "warn"],
  crashed: ["crashed", "bad"],
  unknown: ["outcome unknown", "bad"],
};

/** @param {Api.Run & {operation?: string}} run */
export const runName = ({ tool, operation }) => (operation ? `${tool}.${operation}` : tool);

/** @param {Api.Run} run */
export const runStatus = ({ status }) => status in STATUSES && badge(...STATUSES[status]);

/** @param {string} kind That of a catalog operation. */
export const kindBadge = (kind) => badge(kind, kind === "llm" ? "model" : "tool");

/**
 * What was generated, with the part that was not heard struck out.
 * @param {Api.Said} said
 * @returns {Child}
 */
export function spoken({ text, heard }) {
  if (heard === null) return masked(text);
  // A cut inside a masked word leaves `heard` no prefix of `text`.
  const unheard = text.startsWith(heard) ? text.slice(heard.length) : ` ${text}`;
  return [
    masked(heard),
    h("del", { title: "Generated, but not heard" }, masked(unheard)),
    " ",
    badge("cut off", "warn"),
  ];
}

/** @type {(name: string, call: {input: unknown, output: unknown}, ...marks: Child[]) => HTMLElement} */
function exchange(name, { input, output }, ...marks) {
  const json = (/** @type {unknown} */ value) => h("pre", masked(pretty(value)));
  const summary = [
    h("code", name),
    marks,
    h("code.muted.glimpse", JSON.stringify(input), " → ", JSON.stringify(output)),
  ];
  return fold(summary, () => h("div.pair", section("Input", json(input)), section("Output", json(output))));
}

/**
 * @param {Api.Step} step
 * @param {string} conversation
 * @returns {[label: string, content: Child]}
 */
function describe(step, conversation) {
  switch (step.kind) {
    case "user":
      return ["User", [h("bdi", masked(step.text)), step.keyed && [" ", badge("keypad")]]];
    case "bot": {
      const source = step.by_operator ? "by an operator" : (step.response ?? "generated");
      const buttons = step.buttons.map(({ title }) => [" ", badge(title)]);
      return ["Agent", [h("bdi", spoken(step)), buttons, " ", h("small.muted", source, step.is_filler && ", filler")]];
    }
    case "silence":
      return ["User", h("span.muted", "said nothing")];
    case "model": {
      const { prompt_tokens, completion_tokens } = step.usage;
      const notes = [
        prompt_tokens + completion_tokens > 0 && `${amount(prompt_tokens)} tokens in, ${amount(completion_tokens)} out`,
        step.first_text_ms !== null && `first words in ${duration(step.first_text_ms)}`,
      ];
      const prompt = h("button.link", { onclick: () => showPrompt(conversation, step.seq) }, "Prompt");
      const stopped = step.problem && h("span", badge("stopped", "warn"), " ", step.problem);
      return [
        "model",
        h("span.row", step.has_prompt && prompt, h("span.muted", notes.filter(Boolean).join(", ")), stopped),
      ];
    }
    case "call":
      return ["engine", exchange(step.tool, step)];
    case "tool":
      return ["tool", exchange(step.tool, step, runStatus(step))];
    case "skill_op":
      return ["skill_op", exchange(runName(step), step, kindBadge(step.operation_kind), runStatus(step))];
    case "memory":
      return ["memory", [h("code", step.key), " = ", literal(step.value)]];
    case "skill":
      return ["skill", [h("a", { href: path`#/skills/${step.skill}` }, step.skill), ` ${step.change}`]];
    case "step":
      return ["step", h("code", step.step)];
    case "confirmation":
      return ["confirm", step.confirmed ? badge("confirmed", "good") : badge("not confirmed", "warn")];
    case "transfer": {
      const outcome = step.connected ? badge("connected", "good") : badge("not connected", "bad");
      return ["transfer", [h("code", step.destination), " ", step.connected !== null && outcome]];
    }
    case "end":
      return ["end", step.user_left ? "The user left" : "The session ended"];
  }
}

/** @type {(step: Api.Step, conversation: string) => HTMLElement} */
export function drawStep(step, conversation) {
  const [label, content] = describe(step, conversation);
  const took = step.duration_ms !== undefined && duration(step.duration_ms);
  return h("li.step", { "data-kind": step.kind }, h("span.label", label), h("div", content), h("small.muted", took));
}
