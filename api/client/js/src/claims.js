// Reads a signed token without checking it, which only the server can do.

import { quoteInexact } from "./json.js";

// These differ between two tokens that an issuer gives one user.
const PASSING_CLAIMS = ["exp", "iat", "nbf", "jti", "fva"];

/**
 * @param {string} token
 * @returns {Record<string, unknown> | null} Null for a token that is not signed.
 */
function claimsOf(token) {
  try {
    // A number that JavaScript would round must not make two users look alike.
    const text = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    const claims = JSON.parse(quoteInexact(text));
    return typeof claims.exp === "number" ? claims : null;
  } catch {
    return null;
  }
}

/**
 * Is the same for two tokens that differ only in when they were made, and so may share a socket.
 * @param {string} token
 */
export function holderOf(token) {
  const claims = claimsOf(token);
  return claims ? JSON.stringify(Object.entries(claims).filter(([name]) => !PASSING_CLAIMS.includes(name))) : token;
}

/**
 * @param {string} token
 * @returns {number} In milliseconds since 1970, or Infinity.
 */
export function expiryOf(token) {
  return Number(claimsOf(token)?.exp ?? Infinity) * 1000;
}
