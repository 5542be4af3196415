// Saves a conversation as a case for `maestro test`.

import { path, send } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { MASK, masked } from "../lib/parts.js";

/** @param {string} conversation */
export async function saveAsTest(conversation) {
  /** @type {Api.SavedTest} */
  const { file, problem, yaml, blanks } = await send("POST", path`conversations/${conversation}/test`);
  openDialog(
    file ? "Saved as a test" : "The test was not saved",
    file
      ? h("p", "It is in ", h("code", file), ". Run it with ", h("code", "maestro test"), ".")
      : h("p.problem", `${problem}. Copy it from here.`),
    blanks > 0 &&
      h("p.notice", `It has ${MASK} in ${counted(blanks, "place")}. Put made-up values there before you run it.`),
    blanks === 0 && yaml.includes(MASK) && h("p.muted", `The file has your own words where this shows ${MASK}.`),
    h("pre", masked(yaml)),
  ).classList.add("wide");
}
