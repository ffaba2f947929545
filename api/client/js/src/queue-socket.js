import { disconnected, PgfeedError } from "./error.js";
import { parseMessage } from "./json.js";

/**
 * The part of a WebSocket that is used, which browsers and the package ws both have.
 * @typedef {object} WebSocketLike
 * @property {(type: any, listener: (event: any) => void) => void} addEventListener
 * @property {(text: string) => void} send
 * @property {() => void} close
 * @property {() => void} [terminate]
 */

/** @typedef {new (url: string, protocols: string[], options: any) => WebSocketLike} WebSocketConstructor */

// The package ws would refuse a batch of over 100 MiB. Browsers ignore this.
export const WS_OPTIONS = { maxPayload: 2 ** 30 };

/** A watcher's WebSocket. It has one question out at a time, so it keeps no answers. */
export class QueueSocket {
  #socket;
  /** @type {{batch: string | undefined, resolve: (answer: any) => void} | undefined} */
  #question;

  /**
   * @param {WebSocketConstructor} WebSocket
   * @param {string} url
   * @param {import("./link.js").Link} link
   */
  constructor(WebSocket, url, link) {
    this.link = link;
    try {
      this.#socket = new WebSocket(url, [], WS_OPTIONS);
    } catch {
      // That error may quote the URL, and with it the token.
      throw new TypeError("the WebSocket could not be made; a page served with TLS needs a server with TLS");
    }
    const socket = this.#socket;
    let isOpen = false;
    /** @type {Promise<boolean>} Whether the handshake has succeeded. */
    this.opened = new Promise((resolve) => {
      socket.addEventListener("open", () => resolve((isOpen = true)));
      for (const type of ["error", "close"]) {
        socket.addEventListener(type, () => (isOpen ? link.end(disconnected("the connection was cut")) : resolve(false)));
      }
    });
    socket.addEventListener("message", ({ data }) => this.#receive(data));
  }

  /** @param {object} message */
  send(message) {
    this.link.signal.throwIfAborted();
    this.#socket.send(JSON.stringify(message));
  }

  /**
   * @param {{batch?: string, [name: string]: unknown}} message
   * @param {...string} types Those that its answer may have.
   * @returns {Promise<any>} Its answer.
   */
  async ask(message, ...types) {
    this.send(message);
    const answer = await this.link.wait(new Promise((resolve) => (this.#question = { batch: message.batch, resolve })));
    if (answer.type === "error") throw new PgfeedError(answer);
    if (types.includes(answer.type)) return answer;
    // Each later answer would be taken for that of another question.
    const error = disconnected("the server has answered out of turn");
    this.link.end(error);
    throw error;
  }

  /** Sends what is left, unless the link has failed. */
  close() {
    // On a dead link, the closing handshake would keep Node.js running.
    if (this.link.signal.aborted && this.#socket.terminate) this.#socket.terminate();
    else this.#socket.close();
  }

  /** @param {string} json */
  #receive(json) {
    try {
      const answer = parseMessage(json);
      const isError = answer.type === "error";
      if (isError && answer.code !== "lease_expired") throw new PgfeedError(answer);
      // A nack has no answer, so the news that its lease had expired comes during a later question.
      if (!isError || answer.batch === this.#question?.batch) this.#question?.resolve(answer);
    } catch (error) {
      this.link.end(error);
    }
  }
}
