// Numbers and times as text.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export const amount = (value) => (value < 10_000 ? whole : compact).format(value);

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${Number((ms / 1000).toPrecision(3))} s`;
  return ms < 3_600_000 ? `${whole.format(ms / 60_000)} min` : `${whole.format(ms / 3_600_000)} h`;
}

/** @param {Intl.DateTimeFormatOptions} options */
const times = (options) => new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options }).format;
export const minute = times({ timeStyle: "short" });
export const second = times({ timeStyle: "medium" });
export const moment = times({ dateStyle: "medium", timeStyle: "short" });
const day = times({ dateStyle: "medium" });

/** @param {number} at */
export const timeOrDay = (at) => (day(at) === day(Date.now()) ? minute(at) : day(at));

/** @param {unknown} value */
export const pretty = (value) => JSON.stringify(value, null, 2);

export const ENDINGS = { transferred: "transferred", user_left: "user left", closed: "ended" };
