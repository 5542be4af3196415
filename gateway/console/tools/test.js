// Runs an operation for real, on input from a form.

import { path, Refusal, send } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { duration, pretty } from "../lib/format.js";
import { action, badge, fold, problemLine } from "../lib/parts.js";
import { schemaForm } from "./schema-form.js";

/** @param {Api.Operation} operation */
export function openTest({ name, skill, id, description, input_schema, output_schema }) {
  const [form, [problem, report], result] = [
    schemaForm(input_schema),
    problemLine(),
    h("div.stack", { role: "status" }),
  ];

  async function run() {
    fill(result);
    const [input, began] = [form.read(), performance.now()];
    if (!input) return;
    try {
      /** @type {{output: unknown}} */
      const { output } = await send("POST", path`catalog/${skill}/operations/${id}`, input);
      fill(
        result,
        h("p.row", badge("succeeded", "good"), h("small.muted", duration(performance.now() - began))),
        h("pre", pretty(output)),
      );
    } catch (error) {
      if (error instanceof Refusal) form.blame(error.fields);
      throw error;
    }
    result.scrollIntoView({ block: "nearest" });
  }

  const controls = h(
    "div.row",
    h("button.primary", "Run"),
    h("span.muted", "This runs the real operation, with its effects."),
  );
  openDialog(
    `Test ${name}`,
    h("p", description),
    h("form.stack", { onsubmit: action(report, run) }, form.element, controls),
    problem,
    result,
    fold("Schemas", () => h("pre", pretty({ input: input_schema, output: output_schema }))),
  ).classList.add("wide");
}
