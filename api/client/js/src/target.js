// Turns a URL and a request into where to connect, and what to ask for there.

import { Condition } from "./condition.js";

/** @typedef {string | number | bigint | boolean | Condition} Value */

/**
 * A subscription under the protocol's names. The values of `where.NAME` are literal.
 * @typedef {Record<string, Value | readonly Value[]>} Subscription
 */

/**
 * @typedef {object} Target
 * @property {string} url An HTTP URL with no query string and no slash at its end.
 * @property {Map<string, string[]>} names The subscription, as it goes on the wire.
 * @property {string} token The one in the URL, or "".
 */

/**
 * Takes a URL with any web scheme or none, or a path on the page's own server.
 * @param {string | URL} typed
 * @param {Subscription} [request] Its names win over the query string's.
 * @returns {Target}
 */
export function parseTarget(typed, request = {}) {
  const url = parseURL(String(typed).trim());
  /** @type {Map<string, string[]>} */
  const names = new Map();
  for (const [name, value] of url.searchParams) {
    if (!names.get(name)?.push(value)) names.set(name, [value]);
  }
  // A Map or a URLSearchParams has no entries to Object.entries, and would mean no filter.
  if (Object.prototype.toString.call(request) !== "[object Object]") throw new TypeError("request must be a plain object");
  for (const [name, given] of Object.entries(request)) {
    const values = Array.isArray(given) ? Array.from(given) : [given];
    if (values.length === 0) throw new TypeError(`${name}: the list is empty; leave it out to match everything`);
    names.set(name, values.map((value) => encodeValue(name, value)));
  }

  // A "+" that was typed into a URL arrives as a space, and no token has spaces.
  const token = names.get("access_token")?.[0].trim().replaceAll(" ", "+") ?? "";
  names.delete("access_token");
  return { url: url.origin + url.pathname.replace(/\/+/g, "/").replace(/\/$/, ""), names, token };
}

/** @param {string} text */
function parseURL(text) {
  const hasOnlyHost = !/^([a-z]+:\/\/|[./])/i.test(text);
  let url;
  try {
    url = new URL(hasOnlyHost ? `http://${text}` : text.replace(/^ws/i, "http"), globalThis.location?.href);
  } catch {
    // That error quotes the URL, and with it any token.
    url = null;
  }
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw new TypeError("the URL must look like http://host:8080/wax/stream, with no user or password; https, ws and wss do as well");
  }
  return url;
}

/**
 * @param {string} name
 * @param {unknown} value
 */
function encodeValue(name, value) {
  if (value instanceof Condition && name === "where") return String(value);
  if (value === null && name.startsWith("where.")) {
    throw new TypeError(`${name}: NULL matches nothing, so null cannot be a value; for the text, give the string "null"`);
  }
  if (!["string", "number", "bigint", "boolean"].includes(typeof value)) {
    throw new TypeError(`${name}: a value must be a string, a number, a bigint or a boolean, and not ${value === null ? "null" : typeof value}`);
  }
  if (typeof value === "number" && !(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) {
    throw new TypeError(`${name}: ${value} is not an exact number; give a string or a bigint`);
  }
  return name.startsWith("where.") ? `"${String(value).replaceAll('"', '""')}"` : String(value);
}
