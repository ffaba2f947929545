import { PgfeedError } from "./error.js";
import { SILENCE } from "./link.js";
import { SharedSocket } from "./shared-socket.js";

// A WebSocket cannot be read slowly. A stream with this much unread stops, and resumes once its loop has caught up.
const MAX_UNREAD_CHARACTERS = 4 << 20;

/** One stream's part of a shared socket. */
export class SocketConnection {
  /** @type {string[]} */
  #unread = [];
  #unreadCharacters = 0;
  /** @type {PgfeedError | "overrun" | undefined} What follows the unread messages. */
  #ending;
  #wake = () => {};
  #link;
  #socket;
  #name;

  /**
   * @param {import("./queue-socket.js").WebSocketConstructor} WebSocket
   * @param {import("./dialer.js").Dialer} dialer
   * @param {import("./link.js").Link} link
   * @param {string} url
   * @param {string} token
   */
  constructor(WebSocket, dialer, link, url, token) {
    this.#link = link;
    const { socket, name } = SharedSocket.join(WebSocket, url, token, { dialer, receive: (json) => this.#receive(json), fail: (error) => this.#end(error) });
    this.#socket = socket;
    this.#name = name;
    link.signal.addEventListener("abort", () => {
      const { reason } = link.signal;
      if (reason instanceof PgfeedError && reason.message === SILENCE) socket.end(reason);
      socket.leave(name);
    });
  }

  /** Resolves to whether the handshake has succeeded. */
  opened() {
    return this.#link.wait(this.#socket.opened);
  }

  /**
   * @param {Record<string, string[]>} request
   * @param {import("./syncs.js").Syncs} syncs
   * @returns {AsyncGenerator<string[], void>} The messages that have come. It finishes if the stream should resume at once.
   */
  async *read(request, syncs) {
    if ("subscription" in request || "type" in request) throw new TypeError("subscription and type are not names of a request");
    const subscription = this.#name;
    this.#socket.send({ ...request, type: "subscribe", subscription });
    syncs.sendThrough((id) => this.#socket.send({ type: "sync", subscription, id }));
    for (;;) {
      if (this.#unread.length > 0) {
        this.#unreadCharacters = 0;
        yield this.#unread.splice(0);
      } else if (this.#ending === "overrun") {
        return;
      } else if (this.#ending) {
        throw this.#ending;
      } else {
        await this.#link.wait(new Promise((resolve) => (this.#wake = () => resolve(undefined))));
      }
    }
  }

  /** @param {string} json */
  #receive(json) {
    if (this.#unreadCharacters > MAX_UNREAD_CHARACTERS) {
      this.#end("overrun");
      this.#socket.leave(this.#name);
      return;
    }
    this.#unread.push(json);
    this.#unreadCharacters += json.length;
    this.#wake();
  }

  /** @param {PgfeedError | "overrun"} ending */
  #end(ending) {
    this.#ending ??= ending;
    this.#wake();
  }
}
