import { Dialer } from "./dialer.js";
import { badResponse, disconnected, PgfeedError } from "./error.js";
import { readText, send } from "./http.js";
import { parseMessage } from "./json.js";
import { EventParser } from "./server-sent-events.js";
import { SocketConnection } from "./socket-connection.js";
import { Syncs } from "./syncs.js";
import { parseTarget } from "./target.js";

/** @import { Link } from "./link.js" */
/** @import { Message } from "./messages.js" */
/** @import { WebSocketConstructor } from "./queue-socket.js" */

const WORK_SLICE_MS = 6;
// For this long, a server that could be reached only without a WebSocket is not tried with one.
const SOCKETLESS_MS = 60_000;

/**
 * @typedef {object} TransportOptions
 * @property {"websocket" | "sse"} [transport] By default it is a shared WebSocket where one can be had, and else server-sent events.
 * @property {WebSocketConstructor} [WebSocket] Node.js 20 has none of its own.
 */

/**
 * `request` adds to the URL's query string, and `cursor` wins over any other start.
 * @typedef {import("./dialer.js").Options & TransportOptions & {request?: import("./target.js").Subscription, cursor?: string | null}} StreamOptions
 */

/**
 * Yields every message from a URL such as http://localhost:8080/wax/stream?accounts=alice, and reads
 * only as fast as the loop runs. After any passing failure it connects again and resumes by cursor,
 * which shows as another "subscribed". It finishes after an "end", and throws what no retry would mend.
 * @param {string | URL} url
 * @param {StreamOptions} [options]
 * @returns {AsyncGenerator<Message, void, void>}
 */
export function stream(url, { request, cursor, ...options } = {}) {
  const follower = new Follower(parseTarget(url, request), options);
  // Only a sync is answered with anything else.
  return /** @type {AsyncGenerator<Message, void, void>} */ (follower.follow(cursor));
}

/** @type {Map<string, number>} When each URL's WebSocket may be tried again. One that has worked has 0, and is never given up. */
const socketsFrom = new Map();

// This ends a connection that must be replaced at once.
const REPLACED = disconnected("the connection is being replaced");

/** Reads one subscription through one connection after another. */
export class Follower {
  syncs = new Syncs();
  #names;
  #url;
  #WebSocket;
  #needsSocket;

  /**
   * @param {import("./target.js").Target} target
   * @param {import("./dialer.js").Options & TransportOptions} options
   */
  constructor(target, { transport, WebSocket = globalThis.WebSocket, ...options }) {
    if (![undefined, "websocket", "sse"].includes(transport)) throw new TypeError('transport must be "websocket" or "sse"');
    if (transport === "websocket" && !WebSocket) throw new TypeError("there is no global WebSocket here; pass one as the option WebSocket, as from the package ws");
    this.dialer = new Dialer(target, options);
    this.#names = target.names;
    this.#url = `${target.url.replace(/\/stream$/, "")}/stream`;
    this.#WebSocket = transport === "sse" ? undefined : WebSocket;
    this.#needsSocket = transport === "websocket";
  }

  /**
   * @param {string | null} [cursor]
   * @param {(message: Message) => boolean} [isHeadway] Which messages start the pauses short again.
   *   A stream that fails right after it begins must not retry at full speed.
   * @param {() => boolean} [mayRetry] While it is false, a passing failure is thrown too.
   * @returns {AsyncGenerator<Message | {type: "synced", id: number}, void, void>}
   */
  async *follow(cursor, isHeadway = ({ type }) => type !== "subscribed", mayRetry = () => true) {
    const { dialer } = this;
    const names = new Map(this.#names);
    if (cursor) names.set("cursor", [cursor]);
    // A connection that the client itself has replaced does not show.
    for (let isReplacement = false; ; ) {
      const link = dialer.newLink();
      const detach = link.endWith(dialer.signal);
      let failure;
      try {
        let restedAt = performance.now();
        for await (const texts of this.#connect(link, Object.fromEntries(names))) {
          for (const json of texts) {
            if (performance.now() - restedAt > WORK_SLICE_MS) {
              await nextTask();
              restedAt = performance.now();
            }
            link.signal.throwIfAborted();
            const message = parseMessage(json);
            if (message.type === "error") throw new PgfeedError(message);
            if (message.type !== "synced") {
              if (!message.cursor) throw badResponse("the server sent a message without a cursor", false);
              names.set("cursor", [message.cursor]);
              // "now" would mean a later position on each connection.
              if (message.type === "subscribed" && message.end_at !== undefined) names.set("end_at", [String(message.end_at)]);
              if (isHeadway(message)) dialer.working();
            }
            if (!isReplacement) yield message;
            isReplacement = false;
            if (message.type === "end") return;
          }
        }
      } catch (error) {
        if (error !== REPLACED) failure = { error };
      } finally {
        detach();
        link.end();
        this.syncs.sendThrough(() => {});
      }
      isReplacement = !failure;
      if (failure && !mayRetry()) throw failure.error;
      if (failure) await dialer.recover(failure.error);
    }
  }

  /**
   * @param {Link} link
   * @param {Record<string, string[]>} request
   * @returns {AsyncGenerator<Iterable<string>, void>} It finishes if another connection should follow at once.
   */
  async *#connect(link, request) {
    const { dialer } = this;
    const token = await dialer.token(link);
    const triesSocket = this.#needsSocket || (socketsFrom.get(this.#url) ?? 0) <= Date.now();
    if (this.#WebSocket && triesSocket) {
      link.signal.throwIfAborted();
      const connection = new SocketConnection(this.#WebSocket, dialer, link, this.#url, token);
      if (await connection.opened()) {
        dialer.connected = true;
        socketsFrom.set(this.#url, 0);
        return yield* connection.read(request, this.syncs);
      }
      if (this.#needsSocket || socketsFrom.get(this.#url) === 0) throw disconnected("the server cannot be reached");
    }
    // A WebSocket cannot read why its handshake was refused. This request can, and gets through a proxy that passes no WebSocket.
    const { syncs } = this;
    const covered = syncs.asked;
    const response = await send(dialer, link, this.#url, { token, accept: "text/event-stream", body: JSON.stringify(request) });
    dialer.connected = true;
    if (this.#WebSocket && triesSocket) socketsFrom.set(this.#url, Date.now() + SOCKETLESS_MS);
    const events = new EventParser();
    let isLive = false;
    // A response has no way back. But a new one is live only once it has all that was committed before it began.
    const replace = (/** @type {number} */ id) => void (isLive && id > covered && link.end(REPLACED));
    for await (const piece of readText(link, response)) {
      const texts = [...events.parse(piece)];
      yield texts;
      if (isLive || !texts.some((json) => json.startsWith('{"type":"progress"') && json.includes('"live":true'))) continue;
      isLive = true;
      if (covered > syncs.answered) yield [`{"type":"synced","id":${covered}}`];
      syncs.sendThrough(replace);
    }
    throw disconnected("the connection was cut");
  }
}

/**
 * Lets a page paint and take input during a replay. A timer would be slowed in a hidden tab.
 * @returns {Promise<void>}
 */
function nextTask() {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => {
      port1.close();
      resolve();
    };
    port2.postMessage(null);
  });
}
