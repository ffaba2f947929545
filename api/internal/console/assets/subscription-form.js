import { adviceOn } from "./advice.js";
import { byId, setText, within } from "./dom.js";
import { optionalControl, textField } from "./form-controls.js";
import { WhereFields } from "./where-fields.js";

/**
 * What the user has entered. It is kept in the tab's history, to outlast Back and a reload.
 * @typedef {object} Draft
 * @property {string} start Its label.
 * @property {string[][]} fields Names with their values.
 * @property {string[][]} where
 */

/** The form of one source. It leaves the judging of values to the server. */
export class SubscriptionForm {
  #form = /** @type {HTMLFormElement} */ (byId("subscription"));
  #start = /** @type {HTMLSelectElement} */ (byId("start"));
  #starts;
  #where;
  #onChange;
  /** @type {number | undefined} */
  #head;

  /**
   * @param {Required<import("./sources.js").Source>} source
   * @param {Record<"onChange" | "onSubmit", (request: URLSearchParams) => void>} listeners
   */
  constructor({ filters, where, options, starts }, { onChange, onSubmit }) {
    this.#onChange = onChange;
    this.#starts = starts.map(({ from, fields = [] }) => ({ from, controls: fields.map((field) => textField(field, true)) }));
    this.#where = new WhereFields(byId("where"), where, () => this.#edited());
    byId("filters").append(...filters.map(optionalControl));
    byId("options").append(...options.map(optionalControl));
    this.#start.append(...starts.map(({ label }) => new Option(label)));
    if (history.state?.draft) this.#restore(history.state.draft);

    this.#start.addEventListener("input", () => this.#showStart());
    this.#form.addEventListener("input", () => this.#edited());
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      onSubmit(this.#request());
    });
    this.#announce();
  }

  /**
   * Keeps the generation at the server's own, until the user types another.
   * @param {{head: number, generation: string}} [status]
   */
  noteStatus(status) {
    this.#head = status?.head;
    for (const control of this.#starts.flatMap(({ controls }) => controls)) {
      const input = within(control, "input");
      if (status && input.name === "generation" && input.defaultValue !== status.generation) input.defaultValue = status.generation;
    }
    this.#announce();
  }

  #showStart() {
    byId("start-fields").replaceChildren(...this.#starts[this.#start.selectedIndex].controls);
  }

  #announce() {
    const request = this.#request();
    setText(byId("advice"), adviceOn(request, this.#head));
    this.#onChange(request);
  }

  #edited() {
    this.#announce();
    const entered = this.#namedInputs().filter((input) => (input.type === "checkbox" ? input.checked : input.value !== input.defaultValue));
    /** @type {Draft} */
    const draft = { start: this.#start.value, fields: entered.map(({ name, value }) => [name, value]), where: this.#where.typed };
    try {
      history.replaceState({ draft }, "");
    } catch {
      // Safari limits how often this may be called, and the next edit will save it all.
    }
  }

  /** @param {Draft} draft It may be from another source, if the server has been replaced. */
  #restore({ start, fields, where }) {
    this.#start.value = start;
    this.#start.selectedIndex = Math.max(0, this.#start.selectedIndex);
    this.#showStart();
    for (const [name, value] of fields) {
      for (const input of this.#namedInputs().filter((candidate) => candidate.name === name)) {
        if (input.type === "checkbox") input.checked ||= input.value === value;
        else input.value = value;
      }
    }
    for (const [name, values] of where) this.#where.add(name, values);
  }

  #namedInputs() {
    return [...this.#form.querySelectorAll("input")].filter(({ name }) => name);
  }

  /** @returns {URLSearchParams} */
  #request() {
    const inputs = this.#namedInputs().filter((input) => input.type !== "checkbox" || input.checked);
    const where = this.#where.typed.filter(([name]) => name.trim()).map(([name, values]) => [`where.${name.trim()}`, values]);
    const request = new URLSearchParams();
    for (const [name, typed] of [...inputs.map((input) => [input.name, input.value]), ...where]) {
      // A space after a comma only clutters the URL, unless it is within quotes.
      const value = /["']/.test(typed) ? typed.trim() : typed.trim().replace(/,\s+/g, ",");
      if (value) request.set(name, [...request.getAll(name), value].join(","));
    }
    const { from } = this.#starts[this.#start.selectedIndex];
    if (from) request.set("from", from);
    return request;
  }
}
