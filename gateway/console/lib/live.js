// Keeps a view up to date at little cost to the daemon: one request at a time, with pauses, and none in a hidden tab.

/** For what sends no event, such as the passing of time. */
const IDLE_MS = 30_000;
/** For what only a reload or a terminal changes. */
export const PROJECT_PAUSE_MS = 5000;

/**
 * Calls `refresh` now, and again after each change, until `signal` aborts. Gives a function that asks for a refresh.
 * @param {object} options
 * @param {() => Promise<unknown>} options.refresh
 * @param {(error?: unknown) => void} options.report It is given nothing after a refresh that worked.
 * @param {AbortSignal} options.signal
 * @param {number} options.pauseMs The least time between two refreshes.
 * @param {string} [options.events] The stream that tells of changes. Without one, it refreshes after each pause.
 */
export function keepFresh({ refresh, report, signal, pauseMs, events }) {
  /** @type {EventSource | undefined} */
  let stream;
  let [isWanted, isBusy] = [false, false];
  const isWatched = () => !signal.aborted && !document.hidden;

  async function ask() {
    isWanted = true;
    if (isBusy) return;
    isBusy = true;
    while (isWanted && isWatched()) {
      isWanted = !events;
      await refresh().then(
        () => report(),
        (error) => signal.aborted || report(error),
      );
      await new Promise((resolve) => setTimeout(resolve, pauseMs));
    }
    isBusy = false;
  }

  function listen() {
    if (!isWatched()) stream?.close();
    // A browser connects again by itself, unless it was refused.
    else if (events && (!stream || stream.readyState === EventSource.CLOSED)) {
      stream = new EventSource(`/api/${events}`);
      for (const name of ["open", "change", "missed", "error"]) stream.addEventListener(name, ask);
    }
    ask();
  }

  const timer = setInterval(listen, IDLE_MS);
  document.addEventListener("visibilitychange", listen, { signal });
  signal.addEventListener("abort", () => {
    clearInterval(timer);
    stream?.close();
  });
  listen();
  return ask;
}

/**
 * Gives a function that starts a piece of work within `signal`, and aborts the piece before it.
 * @param {AbortSignal} signal
 */
export function oneAtATime(signal) {
  let current = new AbortController();
  return () => {
    current.abort();
    current = new AbortController();
    return AbortSignal.any([signal, current.signal]);
  };
}
