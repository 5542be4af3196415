// Exporting and deleting what is kept of one person.

import { get, path, send } from "../lib/api.js";
import { confirmDeletion, openDialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { counted, pretty } from "../lib/format.js";
import { action, problemLine } from "../lib/parts.js";

/**
 * @param {string} suggested
 * @param {() => void} erased
 */
export function openPerson(suggested, erased) {
  const [problem, report] = problemLine();
  const input = h("input", { value: suggested, autocomplete: "off", spellcheck: "false" });
  const status = h("p", { role: "status" });

  async function find() {
    const person = input.value.trim();
    fill(status);
    if (!person) throw new Error("Say whose data you mean.");
    /** @type {{person: string, conversations: unknown[]}} */
    const kept = await get(path`people/${person}`);
    if (kept.conversations.length === 0) throw new Error(`Nothing is kept of ${person}.`);
    return kept;
  }

  async function download() {
    const kept = await find();
    const href = URL.createObjectURL(new Blob([pretty(kept)], { type: "application/json" }));
    h("a", { href, download: `${kept.person}.json` }).click();
    URL.revokeObjectURL(href);
    fill(status, `Exported ${counted(kept.conversations.length, "conversation")}.`);
  }

  async function erase() {
    const { person, conversations } = await find();
    const consequence = `This deletes ${counted(conversations.length, "conversation")} and any recordings. It cannot be undone.`;
    confirmDeletion(`Delete the data of ${person}?`, consequence, async () => {
      /** @type {Api.Erased} */
      const gone = await send("DELETE", path`people/${person}`);
      fill(
        status,
        `Deleted ${counted(gone.deleted_conversations, "conversation")} and ${counted(gone.deleted_recordings, "recording")}.`,
      );
      erased();
    });
  }

  openDialog(
    "A person's data",
    h("label", "Sender id, caller's number or Slack user id", input),
    h("p.muted", "An export is the person's own data, so it is not masked."),
    h(
      "div.row",
      h("button.primary", { onclick: action(report, download) }, "Export"),
      h("button", { onclick: action(report, erase) }, "Delete…"),
    ),
    problem,
    status,
  );
}
