// Usage: timing.mjs socketio URL MESSAGE | console URL TOKEN. Prints pairs of a label and its median milliseconds.
import { io } from "socket.io-client";
import { launch } from "./browser.mjs";

const [scenario, url, argument] = process.argv.slice(2);
const medians = [];

async function time(what, runs, work, prepare = () => {}) {
  const times = [];
  while (times.length < runs) {
    await prepare();
    const began = performance.now();
    await work();
    times.push(performance.now() - began);
  }
  medians.push([what, times.sort((a, b) => a - b)[Math.floor(runs / 2)]]);
}

async function socketio() {
  await time("Socket.IO: the same", 9, async () => {
    const socket = io(url, { forceNew: true, transports: ["websocket"] });
    socket.emit("user_uttered", { message: argument });
    await new Promise((resolve) => socket.on("bot_uttered", ({ text }) => text.startsWith("Desk") && resolve()));
    socket.close();
  });
}

async function views() {
  await using browser = await launch();
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  await page.goto(`${url}/console/`);
  await page.getByLabel("Admin token").fill(argument);
  await page.keyboard.press("Enter");
  // Playwright's own waits poll too slowly to time anything.
  const open = (address, selector) =>
    page.evaluate(
      async ([address, selector]) => {
        location.hash = address;
        do await new Promise(requestAnimationFrame);
        while (!document.querySelector(selector));
        await new Promise(requestAnimationFrame);
      },
      [address, selector],
    );
  await page.getByRole("button", { name: "New chat" }).waitFor();
  for (const [what, address, selector] of [
    ["the conversations", "#/conversations", "[aria-label=Conversations] a"],
    ["the long conversation", "#/conversations/rest%3Along", "article.turn"],
    ["the skills", "#/skills/book_table", ".graph .node"],
    ["the overview", "#/overview", "figure svg"],
  ]) {
    await time(
      `Console: ${what}`,
      3,
      () => open(address, selector),
      () => open("#/try", "[role=log]"),
    );
  }
}

await { socketio, console: views }[scenario]();
console.log(JSON.stringify(medians));
