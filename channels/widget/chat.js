// The `websocket` channel's client. It resumes its conversation after a reload or a lost connection.

const LONGEST_PAUSE_MS = 30_000;
/** The daemon closes an idle socket with this code, and the next message opens a new one. */
const NORMAL_CLOSE = 1000;

/**
 * @typedef {{title: string, payload: string}} Button
 *
 * @typedef {object} View
 * @property {(text: string) => void} tell Shows the connection's state.
 * @property {() => void} clear
 * @property {(text: string) => void} userSaid
 * @property {(id: number, piece: string) => void} botSays
 * @property {(id: number, text: string, buttons: Button[]) => void} botSaid
 */

export class Chat {
  /** @type {WebSocket | undefined} */
  #socket;
  #isReady = false;
  #failures = 0;
  #retry = 0;

  /**
   * @param {URL} url
   * @param {View} view
   */
  constructor(url, view) {
    this.url = url;
    this.view = view;
    // For the tab alone, so that the next person at this computer does not find the conversation.
    this.storageKey = `maestro ${url.host}${url.pathname}`;
  }

  connect() {
    if (this.#socket) return;
    clearTimeout(this.#retry);
    const socket = new WebSocket(this.url);
    this.#socket = socket;
    socket.onopen = () => {
      const token = sessionStorage.getItem(this.storageKey);
      socket.send(JSON.stringify(token ? { type: "resume", token } : { type: "start" }));
    };
    socket.onmessage = ({ data }) => this.#read(data);
    socket.onclose = ({ code }) => {
      this.#socket = undefined;
      this.#isReady = false;
      if (code === NORMAL_CLOSE) return;
      this.view.tell("Connecting…");
      this.#retry = setTimeout(() => this.connect(), Math.min(500 * 2 ** this.#failures++, LONGEST_PAUSE_MS));
    };
  }

  /**
   * @param {string} text
   * @returns {boolean} Whether it was sent.
   */
  send(text) {
    this.view.tell(this.#isReady ? "" : "Connecting. Send it again in a moment.");
    if (this.#isReady) this.#socket?.send(JSON.stringify({ type: "message", text }));
    else this.connect();
    return this.#isReady;
  }

  /** @param {string} data */
  #read(data) {
    const frame = JSON.parse(data);
    if (frame.type === "session") {
      sessionStorage.setItem(this.storageKey, frame.token);
      this.#isReady = true;
      this.#failures = 0;
      this.view.tell("");
      this.#replay(frame.messages);
    } else if (frame.type === "delta") {
      this.view.botSays(frame.id, frame.text);
    } else if (frame.type === "message") {
      this.view.botSaid(frame.id, frame.text, frame.buttons);
    } else if (frame.error === "unknown_token") {
      sessionStorage.removeItem(this.storageKey);
    } else if (frame.type === "error") {
      const isTooFast = frame.error === "rate_limited";
      this.view.tell(isTooFast ? "Too many messages. Wait a moment, then send it again." : "That was not delivered.");
    }
  }

  /** @param {{from: string, id: number, text: string, buttons: Button[]}[]} messages */
  #replay(messages) {
    this.view.clear();
    messages.forEach(({ from, id, text, buttons }, at) => {
      const pressed = messages[at - 1]?.buttons?.find(({ payload }) => payload === text);
      if (from === "bot") this.view.botSaid(id, text, buttons);
      else this.view.userSaid(pressed?.title ?? text);
    });
  }
}
