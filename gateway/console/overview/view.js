// Overview: this node's last hours.

import { get } from "../lib/api.js";
import { fill, h, reconcile } from "../lib/dom.js";
import { amount, counted, duration } from "../lib/format.js";
import { keepFresh, oneAtATime } from "../lib/live.js";
import { badge, markCurrent, problemLine, table } from "../lib/parts.js";
import { plot } from "./plot.js";

const PAUSE_MS = 5000;
/** In minutes. */
const WINDOWS = new Map([
  ["15m", 15],
  ["1h", 60],
  ["6h", 360],
  ["24h", 1440],
]);
const SERVICES = { asr: "Recognizer", tts: "Voice", model: "Model" };

/** @type {(key: "voice_latency_ms" | "text_latency_ms") => import("./plot.js").Series[]} */
const percentiles = (key) => [
  { name: "p50", tone: "accent", of: (it) => it[key].p50 },
  { name: "p95", tone: "model", of: (it) => it[key].p95 },
  { name: "p99", tone: "warn", of: (it) => it[key].p99 },
];

/** @type {import("./plot.js").Plot[]} */
const PLOTS = [
  { title: "Calls at once", series: [{ name: "peak", tone: "accent", of: (it) => it.peak_calls }] },
  { title: "Voice latency", asLines: true, format: duration, series: percentiles("voice_latency_ms") },
  { title: "Text latency", asLines: true, format: duration, series: percentiles("text_latency_ms") },
  { title: "Turns", series: [{ name: "turns", tone: "accent", of: (it) => it.turns }] },
  {
    title: "Refusals and failed tools",
    series: [
      { name: "refusals", tone: "warn", of: (it) => it.refusals },
      { name: "failed tools", tone: "bad", of: (it) => it.failed_tools },
    ],
  },
  {
    title: "Transfers",
    series: [
      { name: "connected", tone: "tool", of: (it) => it.transfers },
      { name: "failed", tone: "bad", of: (it) => it.failed_transfers },
    ],
  },
  {
    title: "Model tokens",
    series: [
      { name: "in", tone: "accent", of: (it) => it.usage.prompt_tokens },
      { name: "out", tone: "model", of: (it) => it.usage.completion_tokens },
    ],
  },
  { title: "Speech recognized", series: [{ name: "seconds", tone: "tool", of: (it) => it.usage.audio_seconds }] },
  { title: "Speech synthesized", series: [{ name: "characters", tone: "tool", of: (it) => it.usage.characters }] },
];

/** @type {(signal: AbortSignal) => View} */
export function overviewView(signal) {
  const [nextSignal, [problem, report]] = [oneAtATime(signal), problemLine()];
  const tabs = h(
    "nav.tabs",
    { "aria-label": "Period" },
    [...WINDOWS.keys()].map((name) => h("a", { href: `#/overview/${name}` }, name)),
  );
  const [tiles, providers, plots] = [h("dl.tiles"), h("div"), PLOTS.map(plot)];
  const page = h(
    "div.page.stack",
    tiles,
    h(
      "div.plots",
      plots.map((it) => it.element),
    ),
    h("section.card.stack", h("h2", "Providers"), providers),
  );

  /** @param {Api.Overview} overview */
  function show(overview) {
    fill(tiles, drawTiles(overview));
    for (const plot of plots) plot.show(overview);
    reconcile(providers, [overview.providers], () => 0, drawProviders);
  }

  return {
    element: h(
      "div.column",
      h("div.bar.spread", tabs, h("small.muted", "This node, since it started")),
      problem,
      h("div.scrolls.padded", page),
    ),
    open([given]) {
      const [name, signal] = [WINDOWS.has(given) ? given : "1h", nextSignal()];
      markCurrent(tabs, `#/overview/${name}`);
      const refresh = async () => show(await get(`overview?minutes=${WINDOWS.get(name)}`, signal));
      keepFresh({ refresh, report, signal, pauseMs: PAUSE_MS });
    },
  };
}

/** @param {Api.Overview} overview */
function drawTiles({ calls, most_calls, total, providers }) {
  /** @type {(name: string, value: string, note?: Child) => HTMLElement} */
  const tile = (name, value, note) => h("div.card", h("dt.muted", name), h("dd", value, " ", h("small.muted", note)));
  /** @type {(name: string, percentiles: Api.Percentiles) => HTMLElement} */
  const latency = (name, { p50 }) => (p50 === null ? tile(name, "–") : tile(name, duration(p50), "p50"));
  const down = providers.filter((provider) => !provider.is_up).length;
  return [
    tile("Calls now", amount(calls), most_calls !== null && `of ${amount(most_calls)}`),
    tile("Sessions", amount(total.sessions)),
    latency("Voice latency", total.voice_latency_ms),
    latency("Text latency", total.text_latency_ms),
    tile("Refusals", amount(total.refusals)),
    providers.length > 0
      ? tile(
          "Providers up",
          amount(providers.length - down),
          down > 0 ? badge(`${down} down`, "bad") : `of ${providers.length}`,
        )
      : tile("Providers up", "–"),
  ];
}

/** @param {Api.Provider[]} providers */
function drawProviders(providers) {
  if (providers.length === 0) return h("p.muted", "No provider is in use.");
  const rows = providers.map(({ kind, name, is_up, failures, last_reason }) => [
    h("code", name),
    SERVICES[kind],
    is_up ? badge("up", "good") : badge("skipped", "bad"),
    counted(failures, "failure"),
    last_reason && h("span.prose.muted", last_reason),
  ]);
  return table(["Provider", "Kind", "State", "Since the start", "Last failure"], rows);
}
