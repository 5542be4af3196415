// Usage: socketio.mjs plain|jwt URL
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { io } from "socket.io-client";

const [scenario, url] = process.argv.slice(2);
const next = (emitter, event) => new Promise((resolve) => emitter.once(event, resolve));
const connect = (options, namespace = "") => io(url + namespace, { forceNew: true, reconnection: false, ...options });

async function plain() {
  for (const transports of [["polling"], ["websocket"], undefined]) {
    const socket = connect(transports && { transports });
    if (!transports) await next(socket.io.engine, "upgrade");
    socket.emit("session_request", null);
    assert.match(await next(socket, "session_confirm"), /^[0-9a-f]{32}$/);
    const said = [];
    const allSaid = new Promise((resolve) => socket.on("bot_uttered", (event) => said.push(event) === 3 && resolve()));
    socket.emit("user_uttered", { message: "/session_start", metadata: "{}" });
    socket.emit("user_uttered", { message: "/book_table" });
    socket.emit("user_uttered", { message: "2" });
    await allSaid;
    assert.deepEqual(said[1], { text: "For how many people?" });
    assert.deepEqual(said[2].quick_replies[0], {
      content_type: "text",
      title: "Lunch",
      payload: "set:session.book_table.meal=lunch",
    });
    socket.emit("user_uttered", { text: "the wrong key" });
    assert.equal((await next(socket, "maestro_error")).error, "bad_request");
    socket.close();
  }
  const foreign = connect({ extraHeaders: { origin: "https://example.com" } });
  assert.equal((await next(foreign, "connect_error")).description, 403);
}

function token(claims, key = "key") {
  const unsigned = [{ alg: "HS256" }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"));
  return [...unsigned, createHmac("sha256", key).update(unsigned.join(".")).digest("base64url")].join(".");
}

async function jwt() {
  const join = (token) => connect({ auth: { token }, path: "/chat/io" }, "/shop");
  for (const bad of [undefined, token({ sub: "ann" }, "wrong"), token({ sub: "ann", exp: 1 })]) {
    const socket = join(bad);
    assert.match((await next(socket, "connect_error")).message, /JWT/);
    socket.close();
  }
  const say = async (sub, message) => {
    const socket = join(token({ sub, tier: "plain", exp: 2 ** 32 }));
    socket.emit("asked", { message, session_id: "s1", metadata: { user_id: "eve", tier: "gold", account: "7" } });
    const { text } = await next(socket, "answered");
    socket.close();
    return text;
  };
  await say("ann", "/session_start");
  assert.equal(await say("ann", "/book_table"), "For how many people?");
  assert.match(await say("bob", "2"), /^Hello/, "the same session id under another subject is another conversation");
  assert.equal(await say("ann", "2"), "For lunch or for dinner?");
}

await { plain, jwt }[scenario]();
