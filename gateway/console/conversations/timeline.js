// Sessions and their turns.

import { h, reconcile } from "../lib/dom.js";
import { amount, counted, duration, ENDINGS, moment, second } from "../lib/format.js";
import { badge, facts, fold, literal } from "../lib/parts.js";
import { drawStep } from "./steps.js";
import { waterfall } from "./waterfall.js";

/** A reply that takes longer stands out. */
const SLOW_MS = 1500;

/**
 * @param {HTMLElement} parent
 * @param {string} conversation
 * @param {Api.Session[]} sessions
 */
export function showTimeline(parent, conversation, sessions) {
  const items = sessions.flatMap(({ turns, ...session }) => {
    const repeated = new Set(Object.keys(session.metadata).map((name) => `system.${name}`));
    const isNews = (/** @type {Api.Step} */ step) => step.kind !== "memory" || !repeated.has(step.key);
    return [session, ...turns.map((turn) => ({ ...turn, steps: turn.steps.filter(isNews) }))];
  });
  reconcile(
    parent,
    items,
    (item) => `${"steps" in item} ${item.seq}`,
    (item) => ("steps" in item ? drawTurn(item, conversation) : drawSession(item)),
  );
}

/** @param {Omit<Api.Session, "turns">} session */
function drawSession({ started_at, ending, usage, metadata }) {
  const tokens = usage.prompt_tokens + usage.completion_tokens;
  const used = [
    tokens > 0 && counted(tokens, "token"),
    usage.audio_seconds > 0 && `${amount(usage.audio_seconds)} s recognized`,
    usage.characters > 0 && `${counted(usage.characters, "character")} spoken`,
  ];
  const entries = Object.entries(metadata);
  return h(
    "div.session",
    h(
      "div.row",
      h("h3", `Session of ${moment(started_at)}`),
      ending && badge(ENDINGS[ending]),
      h("span.muted", used.filter(Boolean).join(" · ")),
    ),
    entries.length > 0 && fold("Metadata", () => facts(entries.map(([key, value]) => [key, literal(value)]))),
  );
}

/** @type {(turn: Api.Turn, conversation: string) => HTMLElement} */
function drawTurn(turn, conversation) {
  const { started_at, ended_at, latency_ms, steps } = turn;
  const latency =
    steps.some((step) => step.kind === "user") &&
    latency_ms !== null &&
    badge(`answered in ${duration(latency_ms)}`, latency_ms > SLOW_MS ? "warn" : "plain");
  const heading = h(
    "p.row",
    h("time.muted.grow", second(started_at)),
    ended_at === null && badge("unfinished", "warn"),
    latency,
  );
  return h(
    "article.turn",
    { "aria-label": `Turn at ${second(started_at)}` },
    h(
      "ol",
      steps.map((step) => drawStep(step, conversation)),
    ),
    h("div.timing", heading, waterfall(turn)),
  );
}
