import { byId, element } from "./dom.js";

/** @typedef {import("./sources.js").Field} Field */

/** The form of one source. It leaves the judging of values to the server. */
export class SubscriptionForm {
  #form = byId("subscription");
  #start = byId("start");
  #starts;

  /**
   * @param {import("./sources.js").Form} form
   * @param {Record<"onChange" | "onSubmit", (request: URLSearchParams) => void>} listeners
   */
  constructor({ filters, starts }, { onChange, onSubmit }) {
    this.#starts = starts.map(({ from, fields = [] }) => ({ from, controls: fields.map((field) => textField(field, true)) }));
    byId("filters").append(...filters.map(filterControl));
    this.#start.append(...starts.map(({ label }) => new Option(label)));

    this.#start.addEventListener("input", () => byId("start-fields").replaceChildren(...this.#chosenStart().controls));
    this.#form.addEventListener("input", () => onChange(this.#request()));
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      onSubmit(this.#request());
    });
    onChange(this.#request());
  }

  /**
   * Gives a start's field its first value, unless the user has come to it already.
   * @param {string} name
   * @param {string} value
   */
  suggest(name, value) {
    for (const control of this.#starts.flatMap(({ controls }) => controls)) {
      const input = control.querySelector("input");
      if (input.name === name && !input.isConnected) input.defaultValue = value;
    }
  }

  /** @returns {{from?: string, controls: HTMLElement[]}} */
  #chosenStart() {
    return this.#starts[this.#start.selectedIndex];
  }

  /** @returns {URLSearchParams} */
  #request() {
    const typed = new FormData(this.#form);
    const request = new URLSearchParams();
    for (const name of new Set(typed.keys())) {
      const value = typed.getAll(name).join(",").trim();
      // A space after a comma only clutters the URL, unless it is part of a quoted name.
      if (value) request.set(name, value.includes('"') ? value : value.replace(/,\s+/g, ","));
    }
    const { from } = this.#chosenStart();
    if (from) request.set("from", from);
    return request;
  }
}

/**
 * @param {Field} field
 * @returns {HTMLElement}
 */
function filterControl(field) {
  const { name, label, choices, isSwitch } = field;
  if (isSwitch) return checkbox(name, "true", label);
  if (!choices) return textField(field, false);
  return element("fieldset", {}, element("legend", {}, label), ...choices.map((choice) => checkbox(name, choice, choice)));
}

/**
 * @param {string} name
 * @param {string} value
 * @param {string} label
 * @returns {HTMLElement}
 */
function checkbox(name, value, label) {
  return element("label", { className: "choice" }, element("input", { type: "checkbox", name, value }), label);
}

/**
 * @param {Field} field
 * @param {boolean} required
 * @returns {HTMLElement}
 */
function textField({ name, label, example, numeric }, required) {
  const id = `field-${name}`;
  const input = element("input", {
    type: "text",
    id,
    name,
    required,
    placeholder: example ? `e.g. ${example}` : "",
    inputMode: numeric ? "numeric" : "text",
    autocapitalize: "off",
    spellcheck: false,
  });
  // White space alone would be left out of the request, which would then start now.
  if (required) input.pattern = ".*\\S.*";
  return element("div", { className: "field" }, element("label", { htmlFor: id }, label), input);
}
