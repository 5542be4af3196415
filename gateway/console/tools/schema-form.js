// A form made from a JSON schema. The operation judges the values; a field left empty is not sent.

import { h } from "../lib/dom.js";
import { problemLine } from "../lib/parts.js";

/**
 * Looks through a reference, and through "or null".
 * @type {(schema: Api.Schema, root: Api.Schema) => Api.Schema}
 */
function resolve({ $ref, anyOf, ...own }, root) {
  const choices = anyOf?.filter((choice) => choice.type !== "null");
  const inner = $ref ? root.$defs?.[$ref.replace("#/$defs/", "")] : choices?.length === 1 && choices[0];
  return inner ? { ...resolve(inner, root), ...own } : own;
}

/**
 * @param {Api.Schema} schema
 * @returns {{control: HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement, hint?: string, parse: (text: string) => unknown}}
 */
function editor({ type, enum: listed, items, default: preset }) {
  const placeholder = preset == null ? "" : typeof preset === "string" ? preset : JSON.stringify(preset);
  const choices = listed ?? (type === "boolean" && [true, false]);
  if (choices) {
    const options = choices.map((choice) => h("option", { value: JSON.stringify(choice) }, String(choice)));
    return {
      control: h("select", h("option", { value: "" }, placeholder && `${placeholder} (default)`), options),
      parse: JSON.parse,
    };
  }
  if (type === "integer" || type === "number") {
    return {
      control: h("input", { type: "number", step: type === "integer" ? 1 : "any", placeholder }),
      hint: type,
      parse: Number,
    };
  }
  const control = h("textarea", { rows: 1, placeholder, spellcheck: "false" });
  if (type === "string") return { control, parse: String };
  if (type === "array" && items?.type === "string") {
    return {
      control,
      hint: "one a line",
      parse: (text) =>
        text
          .split("\n")
          .map((line) => line.trim())
          .filter(Boolean),
    };
  }
  return { control, hint: "JSON", parse: JSON.parse };
}

/** @param {Api.Schema} root */
export function schemaForm(root) {
  const { properties = {}, required = [] } = resolve(root, root);
  const fields = Object.entries(properties).map(([name, given]) => {
    const schema = resolve(given, root);
    const [{ control, hint, parse }, [problem, show]] = [editor(schema), problemLine()];
    control.required = required.includes(name);
    const notes = [control.required && "required", hint].filter(Boolean).join(", ");
    const label = h("label", h("span", h("code", name), " ", h("small.muted", notes)), control);
    const report = (/** @type {string | undefined} */ fault) => {
      control.ariaInvalid = fault ? "true" : null;
      show(fault);
    };
    return { name, control, parse, report, element: h("div", label, h("small.muted", schema.description), problem) };
  });

  /** Gives nothing if a field cannot be read. */
  function read() {
    /** @type {Api.Fields} */
    const input = {};
    let isWhole = true;
    for (const { name, control, parse, report } of fields) {
      report(undefined);
      try {
        if (control.value !== "") input[name] = parse(control.value);
      } catch {
        report('This is not JSON. Text needs "double quotes".');
        isWhole = false;
      }
    }
    return isWhole ? input : undefined;
  }

  /** @param {Record<string, string>} faults By a field's name, or a path such as `to.0`. */
  function blame(faults) {
    for (const [place, fault] of Object.entries(faults)) {
      fields.find(({ name }) => name === place.split(/[.[]/)[0])?.report(fault);
    }
  }

  return {
    element: h(
      "div.fields",
      fields.map((field) => field.element),
    ),
    read,
    blame,
  };
}
