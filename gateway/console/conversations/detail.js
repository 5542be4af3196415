// One conversation: its timeline, its recordings, and what an operator can do with it.

import { get, isMissing, path, send } from "../lib/api.js";
import { confirmDeletion } from "../lib/dialog.js";
import { fill, h, keepingEnd, reconcile } from "../lib/dom.js";
import { keepFresh } from "../lib/live.js";
import { action, badge, empty, MASK, problemLine } from "../lib/parts.js";
import { openPerson } from "./person.js";
import { standingPanel } from "./standing.js";
import { saveAsTest } from "./test-case.js";
import { showTimeline } from "./timeline.js";

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {() => void} erased
 */
export function conversationDetail(id, signal, erased) {
  const address = path`conversations/${id}`;
  const [channel, ...sender] = id.split(":");
  const [problem, report, reportStale] = problemLine();
  const [standing, timeline, recordings] = [standingPanel(), h("div.timeline"), h("div.stack")];
  const state = h(
    "details.state",
    { ontoggle: () => refreshSoon() },
    h("summary", "Skill stack, gates and memory"),
    standing.element,
  );
  const more = h("button", { hidden: true, onclick: action(report, loadEarlier) }, "Earlier sessions");
  const pane = h("div.scrolls.padded.stack", { tabindex: 0 }, recordings, state, more, timeline);
  const input = h("input.grow", {
    "aria-label": "Message as the agent",
    placeholder: "Send a message as the agent",
    required: true,
    dir: "auto",
  });
  const composer = h(
    "form.bar.composer",
    { hidden: true, onsubmit: action(report, announce) },
    input,
    h("button", "Send"),
  );
  /** @type {Api.Session[]} */
  let sessions = [];

  /** @param {Api.Conversation} page */
  function take(page) {
    const bySeq = new Map([...sessions, ...page.sessions].map((session) => [session.seq, session]));
    sessions = [...bySeq.values()].sort((a, b) => a.seq - b.seq);
    if (page.sessions[0].seq === sessions[0].seq) more.hidden = page.earlier === null;
    showTimeline(timeline, id, sessions);
  }

  async function refresh() {
    /** @type {Api.Conversation} */
    const page = await get(address, signal);
    if (sessions.length === 0) take(page);
    else keepingEnd(pane, () => take(page));
    const isOpen = sessions.at(-1)?.ending === null;
    // A recording grows until its call ends, so its player is then made again.
    const files = page.recordings.map((name) => ({ name, isOpen }));
    reconcile(
      recordings,
      files,
      ({ name }) => name,
      ({ name }) =>
        h("audio", {
          controls: true,
          preload: "metadata",
          "aria-label": `Recording ${name}`,
          src: `/api/${address}${path`/recordings/${name}`}`,
        }),
    );
    composer.hidden = !page.takes_messages || !isOpen;
    if (state.open) standing.show(await get(`${address}/state`, signal));
  }

  async function loadEarlier() {
    take(await get(`${address}?before=${sessions[0].seq}`, signal));
  }

  async function announce() {
    await send("POST", `${address}/messages`, { text: input.value, from: "agent" });
    input.value = "";
    pane.scrollTop = pane.scrollHeight;
  }

  function afterErasing() {
    erased();
    refreshSoon();
  }

  function person() {
    const { user_phone, user_id } = sessions.at(-1)?.metadata ?? {};
    const name = String(user_phone ?? user_id ?? sender.join(":"));
    openPerson(name.includes(MASK) ? "" : name, afterErasing);
  }

  function erase() {
    const consequence = "This deletes all its sessions and recordings. It cannot be undone.";
    confirmDeletion(`Delete ${id}?`, consequence, () => send("DELETE", address).then(afterErasing));
  }

  /** @param {unknown} error */
  function reportRefresh(error) {
    if (!isMissing(error)) return reportStale(error);
    fill(
      element,
      h("div.bar", back),
      empty("There is no such conversation", "It was deleted, or is older than the store keeps."),
    );
  }

  const back = h("a.button.back", { href: "#/conversations" }, "‹ All");
  const bar = h(
    "div.bar",
    back,
    h("h2.grow.row", h("bdi.clipped", { title: id }, sender.join(":")), badge(channel)),
    h(
      "span.row",
      h("button", { onclick: action(report, () => saveAsTest(id)) }, "Save as test"),
      h("button", { onclick: person }, "Person's data…"),
      h("button", { onclick: erase }, "Delete…"),
    ),
  );
  const element = h("section.column", { "aria-label": "Timeline" }, bar, problem, pane, composer);
  const refreshSoon = keepFresh({
    refresh,
    report: reportRefresh,
    signal,
    pauseMs: 500,
    events: path`events?conversation=${id}`,
  });
  return element;
}
