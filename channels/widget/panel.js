// The widget's elements. Whatever a user or a model wrote is only ever set as text.

import { Chat } from "./chat.js";
import { Call } from "./voice.js";

/**
 * @param {URL} daemon
 * @param {DOMStringMap} options The script tag's `data-` attributes.
 */
export async function mount(daemon, options) {
  /** @type {{chat: boolean, voice: boolean}} */
  const channels = await (await fetch(new URL("widget/channels.json", daemon))).json();
  const title = options.title ?? "Chat";
  const log = element("div", { className: "log", role: "log" });
  const status = element("p", { className: "status", role: "status" });
  const controls = element("div", { className: "controls" });
  const panel = element("section", { className: "panel", ariaLabel: title, hidden: true });
  panel.append(element("h2", { textContent: title }), log, status, controls);
  const launcher = element("button", { className: "launcher", textContent: title, ariaExpanded: "false" });
  const style = element("link", { rel: "stylesheet", href: new URL("widget/panel.css", daemon).href });
  const host = element("div", { id: "maestro-widget" });
  host.attachShadow({ mode: "open" }).append(style, panel, launcher);
  // An async script in the page's head may get here first.
  if (!document.body) await new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));
  document.body.append(host);

  /** @param {string} text */
  const tell = (text) => {
    status.textContent = text;
  };
  const chat = channels.chat && addChat(socketUrl(daemon, "websocket", options.token), log, controls, tell);
  if (channels.voice) {
    addVoice(socketUrl(daemon, "browser_audio", options.voiceToken ?? options.token), controls, tell);
  }
  /** @param {boolean} isOpen */
  const show = (isOpen) => {
    panel.hidden = !isOpen;
    launcher.ariaExpanded = String(isOpen);
    if (chat && isOpen) chat.connect();
  };
  launcher.onclick = () => {
    show(Boolean(panel.hidden));
    /** @type {HTMLElement | null} */ (controls.querySelector("input, button"))?.focus();
  };
  panel.onkeydown = ({ key }) => {
    if (key !== "Escape") return;
    show(false);
    launcher.focus();
  };
  show("open" in options);
}

/**
 * @param {URL} url
 * @param {HTMLElement} log
 * @param {HTMLElement} controls
 * @param {(text: string) => void} tell
 */
function addChat(url, log, controls, tell) {
  /** @type {Map<number, HTMLElement>} */
  const streaming = new Map();
  const choices = element("div", { className: "choices" });

  /** @param {"user" | "bot"} from @param {string} text */
  const bubble = (from, text) => log.appendChild(element("p", { className: from, dir: "auto", textContent: text }));
  const scroll = () => log.scrollTo(0, log.scrollHeight);
  /** @param {string} text @param {string} shown */
  const send = (text, shown) => {
    const isSent = chat.send(text);
    if (isSent) {
      if (choices.matches(":focus-within")) input.focus();
      choices.remove();
      bubble("user", shown);
      scroll();
    }
    return isSent;
  };
  const chat = new Chat(url, {
    tell,
    clear() {
      streaming.clear();
      log.replaceChildren();
    },
    userSaid: (text) => bubble("user", text),
    botSays(id, piece) {
      const growing = streaming.get(id) ?? bubble("bot", "");
      streaming.set(id, growing);
      growing.append(piece);
      scroll();
    },
    botSaid(id, text, buttons) {
      (streaming.get(id) ?? bubble("bot", "")).textContent = text;
      streaming.delete(id);
      const offered = buttons.map(({ title, payload }) =>
        element("button", { textContent: title, onclick: () => send(payload, title) }),
      );
      choices.replaceChildren(...offered);
      log.append(choices);
      scroll();
    },
  });

  const input = element("input", { ariaLabel: "Message", placeholder: "Message", dir: "auto", maxLength: 4000 });
  // After an idle close, the socket is open again by the time the message is typed.
  input.oninput = () => chat.connect();
  const form = element("form", {});
  form.append(input, element("button", { textContent: "Send" }));
  form.onsubmit = (event) => {
    event.preventDefault();
    if (input.value.trim() && send(input.value, input.value)) input.value = "";
  };
  controls.append(form);
  return chat;
}

/**
 * @param {URL} url
 * @param {HTMLElement} controls
 * @param {(text: string) => void} tell
 */
function addVoice(url, controls, tell) {
  /** @type {Call | undefined} */
  let call;
  const button = controls.appendChild(element("button", { textContent: "Call" }));
  /** @param {string} reason */
  const ended = (reason) => {
    call = undefined;
    button.textContent = "Call";
    tell(reason);
  };
  button.onclick = () => {
    if (call) return call.end("The call has ended.");
    button.textContent = "Hang up";
    call = new Call(url, tell, ended);
  };
}

/**
 * @param {URL} daemon
 * @param {string} channel
 * @param {string | undefined} token
 */
function socketUrl(daemon, channel, token) {
  const url = new URL(`webhooks/${channel}/websocket`, daemon);
  url.protocol = url.protocol.replace("http", "ws");
  if (token) url.searchParams.set("token", token);
  return url;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}
