// Requests to the server that the page came from.

import { PgfeedError } from "./client/index.js";

/** The address of its routes, as in http://127.0.0.1:8080/wax/. */
export const base = location.origin + new URL("..", import.meta.url).pathname;

/** @type {Record<string, string>} The server's remedies for these are for a program. The page resumes by itself. */
const OWN_WORDS = {
  disconnected: "the server does not answer",
  shutting_down: "the server is shutting down",
  token_expired: "the token has expired; enter a new one",
};

/**
 * @param {string} method
 * @param {string} route
 * @param {string} token Empty for none.
 * @param {number} [timeoutMs]
 * @returns {Promise<string>} The body.
 * @throws {PgfeedError} For any answer but a success.
 */
export async function ask(method, route, token, timeoutMs = 10_000) {
  const signal = AbortSignal.timeout(timeoutMs);
  // A header takes bytes, and a token may be any text.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token));
  const response = await fetch(base + route, { method, headers: token ? { Authorization: `Bearer ${bytes}` } : {}, signal });
  if (response.ok) return response.text();

  const body = await response.json().catch(() => null);
  if (body?.type === "error") throw new PgfeedError(body);
  const { status } = response;
  throw new PgfeedError({ code: "bad_response", message: `a proxy answered ${status} in place of pgfeed`, retry: status >= 500 || status === 429 });
}

/**
 * @param {unknown} error
 * @returns {string} What to tell the user.
 */
export function explain(error) {
  return OWN_WORDS[codeOf(error)] ?? /** @type {PgfeedError} */ (error).message;
}

/**
 * @param {unknown} error
 * @returns {string} The protocol's code, or "disconnected" if nothing answered.
 */
export function codeOf(error) {
  return error instanceof PgfeedError ? error.code : "disconnected";
}

/**
 * @param {unknown} error
 * @returns {boolean} Whether another token would mend it.
 */
export function needsToken(error) {
  return ["unauthorized", "token_expired"].includes(codeOf(error));
}
