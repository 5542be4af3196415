// Requests to the admin API.

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {{message?: string, fields?: Record<string, string>}} body
   */
  constructor(status, { message = `The daemon answered ${status}.`, fields = {} }) {
    super(message);
    this.status = status;
    this.fields = fields;
  }
}

/**
 * A template tag that percent-encodes each value.
 * @param {TemplateStringsArray} parts
 * @param {...(string | number)} values
 */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/**
 * @template T
 * @param {string} method
 * @param {string} address Under `/api/`.
 * @param {RequestInit} [options]
 * @returns {Promise<T>}
 */
async function request(method, address, options) {
  const response = await fetch(`/api/${address}`, { method, ...options }).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw new Error("The daemon does not answer.");
  });
  // The same address now gives the sign-in page.
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => ({})));
  return response.json();
}

/** @type {<T>(address: string, signal?: AbortSignal) => Promise<T>} */
export const get = (address, signal) => request("GET", address, { signal });

/** @type {<T>(method: "POST" | "PUT" | "DELETE", address: string, body?: unknown) => Promise<T>} */
export const send = (method, address, body) => request(method, address, { body: JSON.stringify(body) });

/** @param {unknown} error */
export const isMissing = (error) => error instanceof Refusal && error.status === 404;
