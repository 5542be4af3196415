// A block as a graph. Steps run down in the order written, and each jump takes a lane to their right.

import { svg } from "../lib/dom.js";

const [WIDTH, LINE, PADDING, GAP, LANE] = [340, 18, 9, 22, 16];
/** Of the monospaced font, across a step. */
const COLUMNS = 43;
const MOST_LINES = 4;
const LAST_KINDS = ["end", "hangup", "link"];
/** @type {Record<string, string>} */
const TONES = {
  instructions: "model",
  execute_tool: "tool",
  collect: "accent",
  listen: "accent",
  say: "good",
  transfer: "warn",
  hangup: "warn",
};

/** @param {string} text */
function wrap(text) {
  const lines =
    text.replace(/\s+/g, " ").match(new RegExp(`\\S.{0,${COLUMNS - 1}}(?= |$)|\\S{${COLUMNS}}`, "gu")) ?? [];
  return lines.length > MOST_LINES
    ? [...lines.slice(0, MOST_LINES - 1), `${lines[MOST_LINES - 1].slice(0, COLUMNS - 1)}…`]
    : lines;
}

/**
 * If none of its branches holds, the step below follows, or the end.
 * @type {(step: Api.BlockStep, index: number, steps: Api.BlockStep[]) => Api.BlockStep}
 */
function withFallThrough(step, index, steps) {
  if (LAST_KINDS.includes(step.kind) || step.next.some((branch) => branch.condition === null)) return step;
  return { ...step, next: [...step.next, { condition: null, to: steps[index + 1]?.id ?? null }] };
}

/** @param {Api.BlockStep[]} steps */
function layOut(steps) {
  let top = 2;
  const nodes = steps.map((step, index) => {
    const lines = wrap(step.detail);
    let bottom = top + 2 * PADDING + LINE * (1 + lines.length);
    const exits = step.next.map(({ condition, to }, place) => {
      const target = to === null ? steps.length : steps.findIndex((step) => step.id === to);
      const label = wrap(condition ? `if ${condition}` : step.next.length > 1 ? "otherwise" : "");
      const from = bottom;
      if (label.length > 0) bottom += LINE * label.length + PADDING;
      const y = label.length > 0 ? (from + bottom) / 2 : bottom - PADDING;
      return { target, label, top: from, y, fallsThrough: target === index + 1 && place === step.next.length - 1 };
    });
    const node = { step, lines, exits, top, bottom };
    top = bottom + GAP;
    return node;
  });
  const entries = [...nodes.map((node) => node.top + PADDING + LINE / 2), top + 12];
  const jumps = nodes.flatMap((node) => node.exits).filter((exit) => !exit.fallsThrough && exit.target >= 0);
  return {
    nodes,
    endTop: top,
    jumps: inLanes(jumps.map(({ y, target }) => ({ from: y, to: entries[target], toEnd: target === steps.length }))),
  };
}

/**
 * Short jumps take the inner lanes. Jumps to one step may share a lane.
 * @param {{from: number, to: number, toEnd: boolean}[]} jumps
 */
function inLanes(jumps) {
  /** @type {(typeof jumps)[]} */
  const lanes = [];
  return jumps
    .toSorted((a, b) => Math.abs(a.to - a.from) - Math.abs(b.to - b.from))
    .map((jump) => {
      const [low, high] = [Math.min(jump.from, jump.to), Math.max(jump.from, jump.to)];
      const isClear = (/** @type {typeof jump} */ { from, to }) =>
        to === jump.to || Math.max(from, to) < low || Math.min(from, to) > high;
      let lane = lanes.findIndex((taken) => taken.every(isClear));
      if (lane < 0) lane = lanes.push([]) - 1;
      lanes[lane].push(jump);
      return { ...jump, lane };
    });
}

/** @type {(lines: string[], top: number) => Child} */
const text = (lines, top) => lines.map((line, index) => svg("text", { x: 12, y: top + LINE * index + 13 }, line));

/** @type {(node: ReturnType<typeof layOut>["nodes"][number], isCurrent: boolean) => Element} */
function drawNode({ step, lines, exits, top, bottom }, isCurrent) {
  const leads = step.next.map(({ condition, to }) => `${condition ? `If ${condition}` : "Then"}: ${to ?? "the end"}`);
  const room = COLUMNS - step.kind.length - 2;
  return svg(
    `g.node.${TONES[step.kind] ?? "plain"}`,
    { role: "listitem", "aria-current": isCurrent && "step" },
    svg("title", [`${step.id}: ${step.kind} ${step.detail}`, ...leads].join("\n")),
    svg("rect", { y: top, width: WIDTH, height: bottom - top, rx: 7 }),
    svg("text.kind", { x: 12, y: top + PADDING + 13 }, step.kind),
    svg(
      "text.id",
      { x: WIDTH - 12, y: top + PADDING + 13 },
      step.id.length > room ? `${step.id.slice(0, room - 1)}…` : step.id,
    ),
    text(lines, top + PADDING + LINE),
    exits.map(
      ({ label, top }) =>
        label.length > 0 && svg("g.exit", svg("path", { d: `M0 ${top}H${WIDTH}` }), text(label, top + PADDING / 2)),
    ),
    exits.some((exit) => exit.fallsThrough) &&
      svg("path.edge", { d: `M${WIDTH / 2} ${bottom}v${GAP - 1}m-4 -5l4 5l4 -5` }),
  );
}

/** @param {ReturnType<typeof inLanes>[number]} jump */
function drawJump({ from, to, toEnd, lane }) {
  const [x, bend] = [WIDTH + LANE * (lane + 1.5), 6 * Math.sign(to - from)];
  const tip = toEnd ? WIDTH / 2 + 31 : WIDTH + 1;
  const d = `M${WIDTH} ${from}H${x - 6}q6 0 6 ${bend}V${to - bend}q0 ${bend} -6 ${bend}H${tip}m5 -4l-5 4l5 4`;
  return [svg(to < from ? "path.edge.backward" : "path.edge", { d }), svg("circle", { cx: WIDTH, cy: from, r: 2.5 })];
}

/** @type {(block: Api.Block, currentStep?: string) => Element} */
export function blockGraph({ id, steps: written }, currentStep) {
  const steps = written.map(withFallThrough);
  const { nodes, jumps, endTop } = layOut(steps);
  const ends = steps.some((step) => step.next.some((branch) => branch.to === null));
  const width = WIDTH + 4 + LANE * Math.max(0, ...jumps.map((jump) => jump.lane + 2));
  const height = ends ? endTop + 26 : endTop - GAP + 2;
  return svg(
    "svg",
    { width, height, viewBox: `-2 0 ${width} ${height}`, role: "list", "aria-label": `Steps of ${id}` },
    nodes.map((node) => drawNode(node, node.step.id === currentStep)),
    jumps.map(drawJump),
    ends &&
      svg(
        "g.end",
        svg("rect", { x: WIDTH / 2 - 30, y: endTop, width: 60, height: 24, rx: 12 }),
        svg("text", { x: WIDTH / 2, y: endTop + 16 }, "end"),
      ),
  );
}
