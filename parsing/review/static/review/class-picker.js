// A modal list of classes, filtered as the user types. A name that matches no class creates one.

import { createClassLabel, createElement } from "../dashboard/viewer/dom.js";

const MAX_OPTION_COUNT = 100;
export const RESERVED_NAME = "__ignore__";
const normalizeName = (name) => name.normalize("NFKC").trim().toLowerCase();

export class ClassPicker {
  #options = [];
  #activeIndex = 0;

  /** `classes` is extended in place by new classes, which take their colors from `newClassColors`. */
  constructor(dialog, classes, newClassColors) {
    Object.assign(this, { dialog, classes, newClassColors });
    [this.input, this.list] = [dialog.querySelector("input"), dialog.querySelector("[role=listbox]")];
    this.input.addEventListener("input", () => this.#renderOptions());
    this.input.addEventListener("keydown", (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (step) this.#activateOption((this.#activeIndex + step + this.#options.length) % this.#options.length);
      else if (event.key === "Enter" && !event.isComposing) this.#chooseOption(this.#options[this.#activeIndex]);
      else return;
      event.preventDefault();
    });
    // The event is asynchronous, so the dialog may already be open again.
    dialog.addEventListener("close", () => dialog.open || this.resolve(null));
  }

  /** Returns a promise of the chosen class, or of null if the dialog is dismissed. */
  pickClass() {
    this.input.value = "";
    this.dialog.showModal();
    this.#renderOptions();
    return new Promise((resolve) => (this.resolve = resolve));
  }

  #chooseOption(sceneClass) {
    if (!sceneClass) return;
    if (!this.classes.includes(sceneClass)) {
      this.classes.push(sceneClass);
      this.newClassColors.push(this.newClassColors.shift());
    }
    this.resolve(sceneClass);
    this.input.blur();
    this.dialog.close();
  }

  #renderOptions() {
    const query = normalizeName(this.input.value);
    const isExactMatch = ({ name, aliases }) => normalizeName(name) === query || aliases.includes(query);
    const computeRank = (sceneClass) => (isExactMatch(sceneClass) ? 0 : normalizeName(sceneClass.name).startsWith(query) ? 1 : 2);
    const matches = this.classes.filter((sceneClass) => isExactMatch(sceneClass) || normalizeName(sceneClass.name).includes(query));
    this.#options = matches.sort((a, b) => computeRank(a) - computeRank(b)).slice(0, MAX_OPTION_COUNT);
    if (query && query !== RESERVED_NAME && !matches.some(isExactMatch)) {
      const fields = { name: this.input.value.trim(), color: this.newClassColors[0], aliases: [] };
      this.#options.push({ ...fields, kind: "thing" }, { ...fields, kind: "stuff" });
    }
    this.list.replaceChildren(...this.#options.map((sceneClass, index) => this.#createOption(sceneClass, index)));
    this.#activateOption(0);
  }

  #createOption(sceneClass, index) {
    const classIndex = this.classes.indexOf(sceneClass);
    const newClassNote = sceneClass.kind === "thing" ? "new class of countable things" : "new class of stuff, like sky or road";
    const note = classIndex < 0 ? createElement("small", { className: "muted" }, newClassNote) : classIndex < 9 && createElement("kbd", {}, `${classIndex + 1}`);
    const properties = { id: `class-option-${index}`, role: "option", onclick: () => this.#chooseOption(sceneClass) };
    return createElement("li", properties, createClassLabel(sceneClass), note);
  }

  #activateOption(activeIndex) {
    this.#activeIndex = activeIndex;
    [...this.list.children].forEach((option, index) => (option.ariaSelected = index === activeIndex));
    this.input.setAttribute("aria-activedescendant", `class-option-${activeIndex}`);
    this.list.children[activeIndex]?.scrollIntoView({ block: "nearest" });
  }
}
