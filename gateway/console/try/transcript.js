// A conversation as bubbles, with the tools that ran between them.

import { runName, runStatus, spoken } from "../conversations/steps.js";
import { fill, h, keepingEnd, reconcile } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { badge, empty, masked } from "../lib/parts.js";

export class Transcript {
  #turns = h("div", { role: "log", "aria-label": "Transcript" });
  /** What was typed, until the daemon has stored it. */
  #unsent = h("div.exchange.unsent");
  #userTurns = 0;
  #say;
  element = h(
    "div.transcript.scrolls",
    { tabindex: 0 },
    this.#turns,
    this.#unsent,
    empty(
      "Try your agent",
      "Type a message, press New chat to be greeted, or press Talk to call it. Its tools really run.",
    ),
  );

  /** @param {(text: string) => void} say For a reply's buttons. */
  constructor(say) {
    this.#say = say;
  }

  clear() {
    fill(this.#turns);
    fill(this.#unsent);
    this.#userTurns = 0;
  }

  /**
   * Shows a message until the stored conversation has it. Gives the functions to call once it is sent, or refused.
   * @param {string} text
   */
  expect(text) {
    const bubble = h("p.bubble.user", { dir: "auto" }, text);
    this.#unsent.append(bubble);
    this.element.scrollTop = this.element.scrollHeight;
    return { sent: () => bubble.classList.add("sent"), refused: () => bubble.remove() };
  }

  /** @param {Api.Conversation} conversation */
  show({ sessions }) {
    const turns = sessions.flatMap((session) => session.turns);
    const userTurns = turns.filter((turn) => turn.steps.some((step) => step.kind === "user")).length;
    keepingEnd(this.element, () => {
      if (userTurns > this.#userTurns) this.#unsent.firstChild?.remove();
      for (const bubble of this.#unsent.querySelectorAll(".sent")) bubble.remove();
      this.#userTurns = userTurns;
      reconcile(
        this.#turns,
        turns.map((turn) => ({ ...turn, isLatest: turn === turns.at(-1) })),
        (turn) => turn.seq,
        (turn) => this.#draw(turn),
      );
    });
  }

  /** @param {Api.Turn & {isLatest: boolean}} turn */
  #draw({ steps, latency_ms, ended_at, isLatest }) {
    const isReply = steps.some((step) => step.kind === "user");
    const note = ended_at === null ? "working…" : isReply && latency_ms !== null && duration(latency_ms);
    return h(
      "div.exchange",
      steps.map((step) => this.#drawStep(step, isLatest)),
      note && h("small.muted", note),
    );
  }

  /**
   * @param {Api.Step} step
   * @param {boolean} isLatest The Yes of an earlier question would answer the present one.
   */
  #drawStep(step, isLatest) {
    switch (step.kind) {
      case "user":
        return h("p.bubble.user", { dir: "auto" }, masked(step.text));
      case "bot": {
        const buttons = step.buttons.map(({ title, payload }) =>
          h("button", { disabled: !isLatest, onclick: () => this.#say(payload) }, title),
        );
        return [h("p.bubble", { dir: "auto" }, spoken(step)), buttons.length > 0 && h("div.row", buttons)];
      }
      case "tool":
      case "skill_op":
        return h("p.row", badge(step.kind, "tool"), h("code", runName(step)), runStatus(step));
      case "model":
        return step.problem && h("p.row", badge("model stopped", "warn"), h("span.muted", step.problem));
      case "transfer":
        return h("p.row", badge("transfer", "warn"), h("code", step.destination));
      case "end":
        return h("p.divider", "The session ended");
      default:
        return null;
    }
  }
}
