import { Batch } from "./batch.js";
import { Dialer } from "./dialer.js";
import { disconnected, PgfeedError, stalled } from "./error.js";
import { notFromPgfeed, readAnswer, send } from "./http.js";
import { sleep } from "./link.js";
import { QueueSocket } from "./queue-socket.js";
import { parseTarget } from "./target.js";

/** @import { Link } from "./link.js" */
/** @import { WebSocketConstructor } from "./queue-socket.js" */

// An aborted loop waits this long for a batch that may be on its way. Hanging up on one would cost its items an attempt.
const PULL_GRACE_MS = 250;
const LONGEST_PULL_MS = 60_000;
// This keeps a stalled queue that answers at once from being polled in a loop.
const STALLED_PULL_MS = 1000;

/**
 * `max` is the most items in a batch, 1 by default, and `maxBytes` about the most that they take. Node.js 20 needs `WebSocket`, as from the package ws.
 * @typedef {import("./dialer.js").Options & {max?: number, maxBytes?: number, WebSocket?: WebSocketConstructor}} WatchOptions
 */

/**
 * Yields the items of a queue such as http://localhost:8080/wax/_queue/deposits, and connects again after
 * any passing failure. A batch that the loop's body has not acked is nacked. After an abort, the body
 * can still ack the batch that it has.
 * @param {string | URL} url
 * @param {WatchOptions} [options]
 * @returns {AsyncGenerator<Batch, void, void>}
 */
export function watch(url, { max = 1, maxBytes, WebSocket = globalThis.WebSocket, ...options } = {}) {
  const target = parseTarget(url);
  if (!/\/_queue\/[^/]+$/.test(target.url) || target.names.size > 0) {
    throw new TypeError("the URL must name a queue and have no filter, as in http://host:8080/wax/_queue/deposits");
  }
  if (!Number.isSafeInteger(max) || max < 1) throw new TypeError("max must be a whole number from 1");
  if (!WebSocket) throw new TypeError("there is no global WebSocket here; pass one as the option WebSocket, as from the package ws");
  if (maxBytes !== undefined && (!Number.isSafeInteger(maxBytes) || maxBytes < 1)) throw new TypeError("maxBytes must be a whole number from 1");
  return keepWatching(new Dialer(target, options), target.url, { max, max_bytes: maxBytes }, WebSocket);
}

/**
 * @param {Dialer} dialer
 * @param {string} url
 * @param {{max: number, max_bytes?: number}} size
 * @param {WebSocketConstructor} WebSocket
 * @returns {AsyncGenerator<Batch, void, void>}
 */
async function* keepWatching(dialer, url, size, WebSocket) {
  for (;;) {
    const link = dialer.newLink();
    // Only the handshake ends with the signal, so that finished work can still be acked.
    const detach = link.endWith(dialer.signal);
    let socket;
    let failure;
    try {
      const token = await dialer.token(link);
      // A browser's WebSocket can send no header.
      socket = new QueueSocket(WebSocket, url.replace("http", "ws") + (token && `?access_token=${encodeURIComponent(token)}`), link);
      if (!(await link.wait(socket.opened))) throw await explainRefusal(dialer, link, url, token);
      detach();
      dialer.connected = true;
      yield* pullBatches(dialer, socket, size);
    } catch (error) {
      failure = error;
    } finally {
      detach();
      socket?.close();
      link.end();
    }
    await dialer.recover(failure);
  }
}

/**
 * @param {Dialer} dialer
 * @param {QueueSocket} socket
 * @param {{max: number, max_bytes?: number}} size
 * @returns {AsyncGenerator<Batch, never, void>}
 */
async function* pullBatches(dialer, socket, size) {
  const { signal } = dialer;
  const waitMs = Math.floor(Math.min(dialer.silenceMs / 3, LONGEST_PULL_MS));
  for (;;) {
    signal?.throwIfAborted();
    const began = performance.now();
    const detach = socket.link.endWith(signal, PULL_GRACE_MS);
    const answer = await socket.ask({ type: "pull", ...size, wait_ms: waitMs }, "items", "nop").finally(detach);
    dialer.working();
    if (answer.stalled) {
      const pauseMs = Math.max(0, Math.round(Math.min(waitMs, STALLED_PULL_MS) - (performance.now() - began)));
      dialer.noteStall(stalled(`the queue is stalled: ${answer.reason}`), pauseMs);
      await sleep(pauseMs, signal);
      continue;
    }
    dialer.noteStall(null);
    if (answer.type !== "items") continue;

    const batch = new Batch(answer, socket, signal);
    try {
      if (signal?.aborted) await batch.giveBack();
      else yield batch;
    } finally {
      // This also waits for a call that the body has left running. If it fails, so does the next pull.
      await batch.nack().catch(() => {});
    }
  }
}

/**
 * A WebSocket cannot read a refused handshake. The queue's status is refused for the same reasons, or shows the other watcher.
 * @param {Dialer} dialer
 * @param {Link} link
 * @param {string} url
 * @param {string} token
 */
async function explainRefusal(dialer, link, url, token) {
  const response = await send(dialer, link, url, { token, accept: "application/json" });
  const text = await readAnswer(link, response);
  let status;
  try {
    status = JSON.parse(text);
  } catch {
    status = null;
  }
  if (typeof status?.watchers !== "number") return notFromPgfeed(dialer, response);
  if (!status.exclusive || status.watchers === 0) {
    return disconnected("the queue is there, but its WebSocket was refused; the server may be full, or a proxy may not pass WebSockets");
  }
  // The other watcher may be this one's last connection, which the server has yet to give up.
  const message = "the queue is exclusive and has a watcher; try again when that one has gone";
  return new PgfeedError({ code: "conflict", message, retry: dialer.connected });
}
