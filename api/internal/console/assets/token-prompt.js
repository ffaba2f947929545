import { passFocus, setText, within } from "./dom.js";
import { explain, needsToken } from "./server.js";

/** Holds one token, in memory only, and shows its form for as long as the server wants another. */
export class TokenPrompt {
  #form;
  #input;
  #unlocked;
  #token = "";
  /** @type {Set<() => void>} */
  #waiting = new Set();

  /**
   * @param {HTMLElement} form
   * @param {HTMLElement} unlocked What the token opens. It gets the focus when the form goes.
   */
  constructor(form, unlocked) {
    this.#form = form;
    this.#input = within(form, "input");
    this.#unlocked = unlocked;
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#token = this.#input.value.trim();
      this.#close();
    });
  }

  /** Whether the server is asking for a token, or has been given one. */
  get isNeeded() {
    return this.#token !== "" || !this.#form.hidden;
  }

  /**
   * Makes a request once, and shows or hides the form by its outcome.
   * @template T
   * @param {(token: string) => Promise<T>} request
   * @returns {Promise<T>}
   */
  async attempt(request) {
    const tried = this.#token;
    try {
      const answer = await request(tried);
      if (tried === this.#token) this.withdraw();
      return answer;
    } catch (error) {
      if (!needsToken(error)) throw error;
      if (tried !== this.#token) return this.attempt(request);
      this.#ask(tried ? explain(error) : "");
      throw error;
    }
  }

  /**
   * Makes a request, and again whenever the form has gone, until its token is accepted.
   * @template T
   * @param {(token: string) => Promise<T>} request
   * @param {() => void} onRefused
   * @returns {Promise<T>}
   */
  async authorize(request, onRefused) {
    for (;;) {
      try {
        return await this.attempt(request);
      } catch (error) {
        if (!needsToken(error)) throw error;
        onRefused();
        await this.closing();
      }
    }
  }

  /**
   * @param {number} [timeoutMs]
   * @returns {Promise<void>} Resolves when the form goes, or the time is up.
   */
  closing(timeoutMs) {
    return new Promise((resolve) => {
      const wake = () => {
        this.#waiting.delete(wake);
        resolve();
      };
      this.#waiting.add(wake);
      if (timeoutMs) setTimeout(wake, timeoutMs);
    });
  }

  /** Stops asking, since no token is wanted any more. */
  withdraw() {
    if (!this.#form.hidden) this.#close();
  }

  /** @param {string} problem What was wrong with the last token, if there was one. */
  #ask(problem) {
    const appears = this.#form.hidden;
    this.#form.hidden = false;
    setText(within(this.#form, ".problem"), problem);
    // The user may be typing elsewhere, and the rest of their text must not become the token.
    const isTyping = document.activeElement?.matches("input, select");
    if (appears && !isTyping && (problem || "autofocus" in this.#input.dataset)) this.#input.focus();
  }

  #close() {
    passFocus(this.#form, this.#unlocked);
    this.#form.hidden = true;
    this.#input.value = "";
    setText(within(this.#form, ".problem"), "");
    for (const wake of this.#waiting) wake();
  }
}
