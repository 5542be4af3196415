// The searchable list of conversations, latest first.

import { get, path } from "../lib/api.js";
import { fill, h, reconcile } from "../lib/dom.js";
import { counted, ENDINGS, timeOrDay } from "../lib/format.js";
import { keepFresh, oneAtATime } from "../lib/live.js";
import { action, badge, empty, markCurrent, masked, problemLine } from "../lib/parts.js";

/** Each refresh has the daemon read the conversations that changed. */
const PAUSE_MS = 3000;
const TYPING_MS = 150;
/** A session that is open and changed this lately is shown as live. */
const LIVE_MS = 120_000;

/** @param {AbortSignal} signal */
export function conversationList(signal) {
  const nextSignal = oneAtATime(signal);
  const [problem, report] = problemLine();
  const query = h("input.grow", {
    type: "search",
    "aria-label": "Search",
    placeholder: "Search words, senders, skills",
    oninput: typed,
  });
  const channel = h("select.grow", { "aria-label": "Channel", onchange: restart }, channelOption(""));
  /** @type {HTMLInputElement} */
  const live = h("input", {
    type: "checkbox",
    checked: true,
    onchange: () => (live.checked ? restart() : nextSignal()),
  });
  const [rows, nothing] = [h("ul.rows", { "aria-label": "Conversations" }), h("div")];
  const more = h("button", { hidden: true, onclick: action(report, loadOlder) }, "Older");
  /** @type {Api.Listing} */
  let shown = { conversations: [], channels: [], next: null };
  let [current, typing] = ["", 0];

  const address = () => path`conversations?query=${query.value}&channel=${channel.value}`;

  /** @param {Api.Listing} listing */
  function show(listing) {
    shown = listing;
    const items = shown.conversations.map((item) => ({
      ...item,
      isLive: !item.ending && Date.now() - item.updated_at < LIVE_MS,
    }));
    reconcile(rows, items, (item) => item.id, drawRow);
    markCurrent(rows, current);
    // The chosen channel stays, even once its last conversation is deleted.
    const chosen = channel.value;
    reconcile(channel, [...new Set(["", ...shown.channels, chosen])], (name) => name, channelOption);
    channel.value = chosen;
    more.hidden = shown.next === null;
    const none =
      query.value || channel.value
        ? empty("Nothing matches", "Masked words cannot be searched for.")
        : empty("No conversations yet", "They appear here as they begin, on any channel.");
    fill(nothing, items.length === 0 && none);
  }

  function restart() {
    const signal = nextSignal();
    const refresh = async () => show(await get(address(), signal));
    if (live.checked) keepFresh({ refresh, report, signal, pauseMs: PAUSE_MS, events: "events" });
    else
      refresh().then(
        () => report(),
        (error) => signal.aborted || report(error),
      );
  }

  function typed() {
    clearTimeout(typing);
    typing = setTimeout(restart, TYPING_MS);
  }

  /** A list that is read further down holds still. */
  async function loadOlder() {
    live.checked = false;
    /** @type {Api.Listing} */
    const older = await get(address() + path`&cursor=${shown.next ?? ""}`, nextSignal());
    show({ ...older, conversations: [...shown.conversations, ...older.conversations] });
  }

  /** @param {string} address */
  function select(address) {
    current = address;
    markCurrent(rows, current);
  }

  restart();
  const filters = h("search.bar.filters", query, channel, h("label.row", live, "Live"));
  const element = h(
    "section.column.master",
    { "aria-label": "List" },
    filters,
    problem,
    h("div.scrolls", rows, nothing, more),
  );
  return { element, select, restart };
}

/** @param {string} name */
const channelOption = (name) => h("option", { value: name }, name || "All channels");

/** @param {Api.Listed & {isLive: boolean}} item */
function drawRow({ id, channel, sender_id, person, updated_at, preview, turns, skills, ending, isLive }) {
  const state = isLive ? badge("live", "good") : ending === "transferred" && badge(ENDINGS[ending], "warn");
  const link = h(
    "a",
    { href: path`#/conversations/${id}` },
    h(
      "span.line",
      h("strong.clipped.grow", h("bdi", person ?? sender_id)),
      state,
      h("small.muted", timeOrDay(updated_at)),
    ),
    h("span.clipped", preview ? h("bdi", masked(preview)) : h("span.muted", "Nothing said")),
    h("small.muted.clipped", [channel, counted(turns, "turn"), ...skills].join(" · ")),
  );
  return h("li", link);
}
