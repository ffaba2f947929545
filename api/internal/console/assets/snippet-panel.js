import { copyOnClick } from "./copy-button.js";
import { byId, element, setText } from "./dom.js";
import { base } from "./server.js";
import { languages, streamURL } from "./snippets.js";

/** Shows the form's subscription in the chosen language. */
export class SnippetPanel {
  #request = new URLSearchParams();
  #needsToken = false;

  constructor() {
    const choices = Object.keys(languages).map((value, i) =>
      element("label", {}, element("input", { type: "radio", name: "language", value, checked: i === 0 }), value),
    );
    byId("languages").append(...choices);
    byId("languages").addEventListener("change", () => this.#paint());
    copyOnClick(byId("copy-snippet"), byId("snippet"));
  }

  /** @param {URLSearchParams} request */
  show(request) {
    this.#request = request;
    this.#paint();
  }

  /**
   * Gives the code a place for its user's token.
   * @returns {void}
   */
  includeToken() {
    this.#needsToken = true;
    this.#paint();
  }

  /** @returns {void} */
  #paint() {
    const write = languages[byId("languages").querySelector(":checked").value];
    setText(byId("snippet"), write(streamURL(base, this.#request), this.#needsToken));
  }
}
