// One WebSocket carries all the streams that have the same server and the same user.

import { expiryOf, holderOf } from "./claims.js";
import { disconnected, PgfeedError } from "./error.js";
import { parseMessage } from "./json.js";
import { Link } from "./link.js";
import { WS_OPTIONS } from "./queue-socket.js";

/** @import { WebSocketConstructor } from "./queue-socket.js" */

/**
 * What a socket needs of one of its streams.
 * @typedef {object} Member
 * @property {(json: string) => void} receive Takes a message without its `subscription`.
 * @property {(error: PgfeedError) => void} fail Hears of the socket's end.
 * @property {import("./dialer.js").Dialer} dialer
 */

const MAX_MEMBERS = 256;
// A development proxy that has not been told of WebSockets never answers the handshake.
const HANDSHAKE_MS = 4000;
// A page that replaces its streams keeps its socket. Node.js could not exit meanwhile.
const LINGER_MS = globalThis.document ? 2000 : 0;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const NAME = ',"subscription":"';

/** @type {Set<SharedSocket>} */
const sockets = new Set();

export class SharedSocket {
  #socket;
  #url;
  #WebSocket;
  #holder;
  #token = "";
  /** @type {Map<string, Member>} */
  #members = new Map();
  #lastName = 0;
  /** @type {string[] | null} What waits for the handshake. */
  #unsent = [];
  /** @type {Record<string, ReturnType<typeof setTimeout> | undefined>} */
  #timers = {};
  /** @type {(hasOpened: boolean) => void} */
  #settleHandshake = () => {};
  /** @type {Promise<boolean>} Whether the handshake has succeeded. */
  opened = new Promise((resolve) => (this.#settleHandshake = resolve));

  /**
   * Adds a stream to a socket of its token's holder, which is made if there is none.
   * @param {WebSocketConstructor} WebSocket
   * @param {string} url
   * @param {string} token
   * @param {Member} member
   */
  static join(WebSocket, url, token, member) {
    const holder = holderOf(token);
    const fits = (/** @type {SharedSocket} */ s) => s.#url === url && s.#holder === holder && s.#WebSocket === WebSocket && s.#members.size < MAX_MEMBERS;
    const socket = [...sockets].find(fits) ?? new SharedSocket(WebSocket, url, holder);
    const name = String(++socket.#lastName);
    clearTimeout(socket.#timers.linger);
    socket.#members.set(name, member);
    socket.#show(token);
    return { socket, name };
  }

  /**
   * @param {WebSocketConstructor} WebSocket
   * @param {string} url
   * @param {string} holder
   */
  constructor(WebSocket, url, holder) {
    this.#WebSocket = WebSocket;
    this.#url = url;
    this.#holder = holder;
    this.#socket = new WebSocket(url.replace("http", "ws"), [], WS_OPTIONS);
    sockets.add(this);
    this.#timers.handshake = setTimeout(() => this.end(disconnected("the server cannot be reached")), HANDSHAKE_MS);
    this.#socket.addEventListener("open", () => {
      clearTimeout(this.#timers.handshake);
      for (const text of this.#unsent ?? []) this.#socket.send(text);
      this.#unsent = null;
      this.#settleHandshake(true);
    });
    for (const type of ["error", "close"]) {
      this.#socket.addEventListener(type, () => this.end(disconnected(this.#unsent ? "the server cannot be reached" : "the connection was cut")));
    }
    this.#socket.addEventListener("message", ({ data }) => this.#receive(String(data)));
  }

  /** @param {object} message */
  send(message) {
    if (this.#unsent) this.#unsent.push(JSON.stringify(message));
    else if (sockets.has(this)) this.#socket.send(JSON.stringify(message));
  }

  /** @param {string} name */
  leave(name) {
    if (!this.#members.delete(name)) return;
    this.send({ type: "unsubscribe", subscription: name });
    if (this.#members.size > 0) return;
    const close = () => this.end(disconnected("the connection is closed"));
    if (LINGER_MS) this.#timers.linger = setTimeout(close, LINGER_MS);
    else close();
  }

  /** @param {PgfeedError} cause */
  end(cause) {
    if (!sockets.delete(this)) return;
    for (const timer of Object.values(this.#timers)) clearTimeout(timer);
    this.#settleHandshake(false);
    // On a dead link, the closing handshake would keep Node.js running.
    if (this.#socket.terminate) this.#socket.terminate();
    else this.#socket.close();
    // Each loop may change its error.
    for (const member of this.#members.values()) member.fail(new PgfeedError({ ...cause, message: cause.message }));
    this.#members.clear();
  }

  /** @param {string} json */
  #receive(json) {
    // The name comes last, but for the id of a sync.
    const start = json.lastIndexOf(NAME);
    if (start >= 0) {
      const end = json.indexOf('"', start + NAME.length);
      this.#members.get(json.slice(start + NAME.length, end))?.receive(json.slice(0, start) + json.slice(end + 1));
      return;
    }
    try {
      throw new PgfeedError({ code: "bad_response", message: "the server sent a message for no subscription", retry: false, ...parseMessage(json) });
    } catch (error) {
      this.end(/** @type {PgfeedError} */ (error));
    }
  }

  /**
   * Gives the server a token unless it has one that lasts as long, and plans to get the next.
   * @param {string} token
   */
  #show(token) {
    if (token && (!this.#token || expiryOf(token) > expiryOf(this.#token))) this.send({ type: "token", token: (this.#token = token) });
    clearTimeout(this.#timers.renewal);
    // A function that keeps giving the same token is asked ever more often, until the server ends the socket.
    const leftMs = expiryOf(this.#token) - Date.now();
    if (leftMs > 500 && leftMs < LONGEST_TIMER_MS) this.#timers.renewal = setTimeout(() => this.#renew(), Math.max(leftMs * 0.75, leftMs - 60_000));
  }

  async #renew() {
    const dialer = [...this.#members.values()].find((member) => member.dialer.canRenew)?.dialer;
    if (!dialer) return;
    const token = await dialer.token(new Link(dialer.silenceMs)).catch(() => this.#token);
    if (!sockets.has(this)) return;
    // The other streams may have functions that still give the old holder's.
    if (holderOf(token) === this.#holder) this.#show(token);
    else this.end(disconnected("the token has other claims now"));
  }
}
