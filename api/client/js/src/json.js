// Parses messages without rounding their numbers.

import { badResponse } from "./error.js";

// A number of up to 15 digits and no exponent always survives, and most messages have no other.
const LONG_NUMBER = /[:,[]\s*-?(?:[\d.]{16}|[\d.]+[eE])/;

/**
 * Parses a message. A number that JavaScript would round becomes a string, and `json` holds the text.
 * @param {string} json
 * @returns {any}
 */
export function parseMessage(json) {
  let message;
  try {
    message = JSON.parse(LONG_NUMBER.test(json) ? quoteInexact(json) : json);
  } catch {
    message = null;
  }
  if (typeof message?.type !== "string") throw badResponse("the server sent something that is not a pgfeed message", false);
  return Object.defineProperty(message, "json", { value: json });
}

/**
 * Gives each item of a parsed "items" message its own text.
 * @param {{json: string, items: object[]}} message
 */
export function attachItemTexts({ json, items }) {
  const marks = /["{}]/g;
  marks.lastIndex = json.search(/"items"\s*:/);
  for (let depth = 0, start = 0, done = 0, mark; done < items.length && (mark = marks.exec(json)); ) {
    if (mark[0] === '"') {
      marks.lastIndex = endOfString(json, mark.index);
    } else if (mark[0] === "{") {
      if (depth++ === 0) start = mark.index;
    } else if (--depth === 0) {
      Object.defineProperty(items[done++], "json", { value: json.slice(start, marks.lastIndex) });
    }
  }
}

/**
 * Rewrites the text, since a reviver on Node.js 20 sees a number only after it has been rounded.
 * @param {string} json
 */
export function quoteInexact(json) {
  const tokens = /"|-?\d[\d.eE+-]*/g;
  let rewritten = "";
  let copied = 0;
  for (let token; (token = tokens.exec(json)); ) {
    if (token[0] === '"') {
      tokens.lastIndex = endOfString(json, token.index);
    } else if (!isExact(token[0])) {
      rewritten += `${json.slice(copied, token.index)}"${token[0]}"`;
      copied = tokens.lastIndex;
    }
  }
  return rewritten + json.slice(copied);
}

/**
 * A regular expression for a whole string would overflow the stack on a long one.
 * @param {string} json
 * @param {number} opening
 */
function endOfString(json, opening) {
  for (let quote = opening; (quote = json.indexOf('"', quote + 1)) >= 0; ) {
    let backslashes = 0;
    while (json[quote - backslashes - 1] === "\\") backslashes++;
    if (backslashes % 2 === 0) return quote + 1;
  }
  return json.length;
}

/** @param {string} written */
function isExact(written) {
  const number = Number(written);
  if (Math.abs(number) > Number.MAX_SAFE_INTEGER) return false;
  const printed = String(number);
  return printed === written || significantDigits(printed) === significantDigits(written);
}

/**
 * A number and its nearest double have the same value if these agree.
 * @param {string} written
 */
function significantDigits(written) {
  return /[1-9](?:\d*[1-9])?/.exec(written.split(/e/i)[0].replace(".", ""))?.[0];
}
