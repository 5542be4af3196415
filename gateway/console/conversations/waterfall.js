// Where a turn's time went. A line marks when the user got the first of the reply.

import { h, svg } from "../lib/dom.js";
import { duration } from "../lib/format.js";

/** @param {Api.Turn} turn */
export function waterfall({ spans, started_at, latency_ms }) {
  if (spans.length === 0) return null;
  // A spoken turn's latency counts from the caller's last sound.
  const zero = spans.find((span) => span.kind === "recognition")?.at ?? started_at;
  const start = Math.min(zero, spans[0].at);
  const answered = latency_ms === null ? null : zero + latency_ms;
  const length = Math.max(answered ?? start, ...spans.map((span) => span.at + span.duration_ms)) - start || 1;
  const share = (/** @type {number} */ ms) => `${Math.min(100, Math.max(0.6, (ms / length) * 100))}%`;
  const mark = answered !== null && share(answered - start);
  const rows = spans.map(({ kind, name, at, duration_ms }) => {
    const bar = svg(`rect.${kind}`, { x: share(at - start), width: share(duration_ms), y: 5, height: 8, rx: 2 });
    const track = svg("svg", { "aria-hidden": "true" }, bar, mark && svg("line", { x1: mark, x2: mark, y2: "100%" }));
    return h(
      "li",
      { title: `${name}: from ${duration(at - start)}` },
      h("span", kind === "pause" ? kind : name),
      track,
      h("span", duration(duration_ms)),
    );
  });
  return h("ol.waterfall", { "aria-label": "Latency waterfall" }, rows);
}
