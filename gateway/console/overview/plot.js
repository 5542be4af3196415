// A plot over time, as lines or stacked bars. Its legend gives the whole period's figures, or those of the point
// under the pointer or the arrow keys.

import { fill, h, svg } from "../lib/dom.js";
import { amount, minute } from "../lib/format.js";

/**
 * @typedef {{name: string, tone: string, of: (period: Api.Period) => number | null}} Series
 * @typedef {{title: string, series: Series[], asLines?: boolean, format?: (value: number) => string}} Plot
 */

/**
 * A round top for the axis, whose half is whole too.
 * @param {number} most
 */
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(1, most)));
  return unit * ([2, 4, 6, 8].find((step) => step * unit >= most) ?? 10);
}

/** @type {(series: Series, points: Api.Period[], top: number) => Element} */
function line({ tone, of }, points, top) {
  const values = points.map(of);
  // A gap stays a gap, and a point alone is a dot.
  const moves = values.map((value, x) =>
    value === null ? "" : `${values[x - 1] == null ? "M" : "L"}${x + 0.5} ${1 - value / top}h0`,
  );
  const dots = moves.map((move, x) => (values[x + 1] == null && move.startsWith("M") ? move : ""));
  return svg(`g.${tone}`, svg("path.line", { d: moves.join("") }), svg("path.line.dots", { d: dots.join("") }));
}

/** @type {(series: Series[], points: Api.Period[], top: number) => Child} */
function bars(series, points, top) {
  return points.map((point, x) => {
    let y = 1;
    return series.map(({ tone, of }) => {
      const height = (of(point) ?? 0) / top;
      y -= height;
      return height > 0 && svg(`rect.${tone}`, { x: x + 0.12, y, width: 0.76, height });
    });
  });
}

/** @param {Plot} plot */
export function plot({ title, series, asLines, format = amount }) {
  const [legend, scale, times] = [h("p.row.legend"), h("div.scale"), h("div.times")];
  const [marks, cursor] = [svg("g"), svg("rect.cursor", { height: 1, width: 0 })];
  const area = svg(
    "svg",
    { preserveAspectRatio: "none", "aria-hidden": "true", onpointermove: point, onpointerleave: () => select() },
    cursor,
    marks,
  );
  const element = h(
    "figure.card.plot",
    { tabindex: 0, "aria-label": title, onkeydown: step, onblur: () => select() },
    h("figcaption", h("h2", title), legend),
    scale,
    area,
    times,
  );
  /** @type {Api.Overview | undefined} */
  let shown;
  /** @type {number | undefined} */
  let selected;

  /** @param {number} [index] */
  function select(index) {
    if (!shown) return;
    selected = index === undefined ? undefined : Math.max(0, Math.min(shown.points.length - 1, index));
    const period = selected === undefined ? shown.total : shown.points[selected];
    cursor.setAttribute("x", String(selected ?? 0));
    cursor.setAttribute("width", selected === undefined ? "0" : "1");
    const figures = series.map(({ name, tone, of }) => {
      const value = of(period);
      return h("span", h(`i.${tone}`), h("span.muted", name), " ", value === null ? "–" : format(value));
    });
    legend.ariaLive = selected === undefined ? null : "polite";
    fill(legend, figures, selected !== undefined && h("span.muted", `at ${minute(period.at)}`));
  }

  /** @param {PointerEvent} event */
  function point(event) {
    const { left, width } = area.getBoundingClientRect();
    select(Math.floor(((event.clientX - left) / width) * (shown?.points.length ?? 0)));
  }

  /** @param {KeyboardEvent} event */
  function step(event) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by) select(selected === undefined ? Infinity : selected + by);
  }

  /** @param {Api.Overview} overview */
  function show(overview) {
    shown = overview;
    const { points } = overview;
    const heights = points.map((point) => series.map(({ of }) => of(point) ?? 0));
    const most = Math.max(...heights.map((values) => (asLines ? Math.max(...values) : values.reduce((a, b) => a + b))));
    const top = ceiling(most);
    area.setAttribute("viewBox", `0 0 ${points.length} 1`);
    const grid = svg("path.grid", { d: [0, 0.5, 1].map((y) => `M0 ${y}H${points.length}`).join("") });
    fill(marks, grid, asLines ? series.toReversed().map((it) => line(it, points, top)) : bars(series, points, top));
    fill(
      scale,
      [top, top / 2, 0].map((value) => h("span", value === 0 ? "0" : most > 0 && format(value))),
    );
    fill(
      times,
      [minute(points[0].at), minute(points[points.length >> 1].at), "now"].map((time) => h("span", time)),
    );
    select(selected);
  }

  return { element, show };
}
