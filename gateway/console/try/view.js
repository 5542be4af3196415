// Try: a chat or a call with the agent, beside where it stands.

import { standingPanel } from "../conversations/standing.js";
import { saveAsTest } from "../conversations/test-case.js";
import { get, isMissing, path, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { keepFresh, oneAtATime } from "../lib/live.js";
import { action, problemLine } from "../lib/parts.js";
import { Call } from "../widget/voice.js";
import { Transcript } from "./transcript.js";

/** The conversation outlives a look at another view, and a reload. */
const KEPT = "maestro-try";
const CHAT = "console:";

/** @type {(signal: AbortSignal) => View} */
export function tryView(signal) {
  const nextSignal = oneAtATime(signal);
  const [problem, report, reportStale] = problemLine();
  const [transcript, standing] = [new Transcript(say), standingPanel()];
  const [status, links] = [h("span.muted.grow", { role: "status" }), h("span.row")];
  const input = h("input.grow", {
    "aria-label": "Message",
    placeholder: "Type a message",
    autocomplete: "off",
    dir: "auto",
  });
  const talk = h("button", { onclick: action(report, async () => (call ? call.end("") : dial())) }, "Talk");
  let id = "";
  /** @type {Call | undefined} */
  let call;
  let refreshSoon = async () => {};
  /** Messages go one at a time, in the order typed. */
  let sending = Promise.resolve();

  /** @param {string} conversation */
  function watch(conversation) {
    const signal = nextSignal();
    id = conversation;
    sessionStorage.setItem(KEPT, id);
    transcript.clear();
    standing.show();
    fill(links);
    let isStored = false;
    async function refresh() {
      const address = path`conversations/${conversation}`;
      /** @type {[Api.Conversation, Api.Standing]} */
      const [shown, state] = await Promise.all([get(address, signal), get(`${address}/state`, signal)]);
      transcript.show(shown);
      standing.show(state);
      if (!isStored) {
        const save = h("button", { onclick: action(report, () => saveAsTest(conversation)) }, "Save as test");
        fill(links, h("a.button", { href: `#/${address}` }, "Timeline"), save);
      }
      isStored = true;
    }
    const events = path`events?conversation=${id}`;
    // It is not stored until its first turn.
    const unlessNew = (/** @type {unknown} */ error) => reportStale(isMissing(error) ? undefined : error);
    refreshSoon = keepFresh({ refresh, report: unlessNew, signal, pauseMs: 100, events });
  }

  function beginChat() {
    call?.end("");
    fill(status);
    watch(CHAT + crypto.getRandomValues(new BigUint64Array(1))[0].toString(36));
  }

  /** @param {string} text */
  function say(text) {
    report();
    input.focus();
    if (call?.say(text)) return;
    if (!id.startsWith(CHAT)) beginChat();
    const [address, { sent, refused }] = [path`conversations/${id}/messages`, transcript.expect(text)];
    sending = sending.then(async () => {
      try {
        await send("POST", address, { text });
        sent();
        refreshSoon();
      } catch (error) {
        refused();
        report(error);
        input.value ||= text;
      }
    });
  }

  async function dial() {
    if (!isSecureContext) throw new Error("A browser gives its microphone only to an https:// page or to localhost.");
    fill(status, "Loading the speech engines…");
    /** @type {Promise<{conversation: string, socket: string, engines: string}>} */
    const prepared = send("POST", "talk");
    const line = await prepared.finally(() => fill(status));
    if (signal.aborted) return;
    const tell = (/** @type {string} */ text) => fill(status, `${text} ${line.engines}`);
    watch(line.conversation);
    fill(talk, "Hang up");
    talk.classList.add("danger");
    call = new Call(new URL(line.socket, location.origin), tell, (reason) => {
      call = undefined;
      fill(status, reason);
      fill(talk, "Talk");
      talk.classList.remove("danger");
    });
  }

  function greet() {
    beginChat();
    say("/session_start");
  }

  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    const text = input.value.trim();
    input.value = "";
    if (text) say(text);
  }

  signal.addEventListener("abort", () => call?.end(""));
  const kept = sessionStorage.getItem(KEPT);
  if (kept) watch(kept);
  const bar = h("div.bar", h("button", { onclick: greet }, "New chat"), talk, status, links);
  const composer = h("form.bar.composer", { onsubmit: submit }, input, h("button.primary", "Send"));
  const chat = h("section.column", { "aria-label": "Chat" }, bar, transcript.element, problem, composer);
  return {
    element: h(
      "div.try",
      chat,
      h("aside.scrolls", { "aria-label": "State", tabindex: 0 }, h("h2.unseen", "State"), standing.element),
    ),
  };
}
