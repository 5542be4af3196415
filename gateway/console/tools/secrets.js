// A catalog skill's secrets: whether each is set, setting it, and OAuth's Connect. No value is ever shown.

import { path, send } from "../lib/api.js";
import { confirmDeletion, openDialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { action, badge, problemLine } from "../lib/parts.js";

/** @type {(skill: string, secret: Api.Secret, changed: () => void) => HTMLElement} */
export function drawSecret(skill, { name, kind, description, optional, configured, source, can_connect }, changed) {
  const address = path`catalog/${skill}/secrets/${name}`;
  /** @type {(verb: string, onclick: () => void, obstacle?: string | false) => HTMLElement} */
  const button = (verb, onclick, obstacle) =>
    h("button", { "aria-label": `${verb} ${name}`, onclick, disabled: Boolean(obstacle), title: obstacle }, verb);
  const remove = () =>
    confirmDeletion(`Delete ${name}?`, "Its value leaves the vault, and cannot be brought back.", () =>
      send("DELETE", address).then(changed),
    );
  const status = configured ? badge("configured", "good") : optional ? badge("optional") : badge("missing", "warn");
  // The environment and systemd's credentials outrank the vault, so setting it here would change nothing.
  const isOurs = source === null || source === "vault";
  return h(
    "li",
    h("div.grow", h("p.row", h("code", name), status), h("p.muted", description)),
    h(
      "span.row",
      !isOurs && h("small.muted", source === "environment" ? "from the environment" : "from a credential"),
      isOurs &&
        kind === "oauth2" &&
        button("Connect", () => connect(name, address, changed), !can_connect && "Set the client's own secrets first"),
      isOurs && button(configured ? "Replace" : "Set", () => set(name, address, changed)),
      source === "vault" && button("Delete", remove),
    ),
  );
}

/** @type {(name: string, address: string, changed: () => void) => void} */
function set(name, address, changed) {
  const [problem, report] = problemLine();
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const onsubmit = action(report, async () => {
    await send("PUT", address, { value: input.value });
    dialog.close();
    changed();
  });
  const note = h("p.muted", "It is kept encrypted in the vault, and is not shown again.");
  const dialog = openDialog(
    `Set ${name}`,
    h("form.stack", { onsubmit }, h("label", "Value", input), note, problem, h("div", h("button.primary", "Save"))),
  );
}

/** @type {(name: string, address: string, changed: () => void) => Promise<void>} */
async function connect(name, address, changed) {
  const [body, [problem, report]] = [h("div.stack"), problemLine()];
  const dialog = openDialog(`Connect ${name}`, problem, body);
  dialog.addEventListener("close", changed);
  try {
    /** @type {{url: string, redirect_uri: string}} */
    const { url, redirect_uri } = await send("POST", `${address}/connect`, {
      redirect_uri: `${location.origin}/oauth/callback`,
    });
    const onward = h(
      "a.button.primary",
      { href: url, target: "_blank", rel: "noreferrer", onclick: () => dialog.close() },
      `Continue to ${new URL(url).host}`,
    );
    fill(
      body,
      h("p", "The provider must know this as a redirect address of your client:"),
      h("pre", redirect_uri),
      h("div", onward),
    );
    onward.focus();
  } catch (error) {
    report(error);
  }
}
