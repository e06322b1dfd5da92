// Groups of photos with a cursor and a selection, which outlive any change of the groups.
import { h } from "../core/dom.js";
import { attempt } from "../ui/toast.js";
import { listen } from "./input.js";
import { drift, layOut } from "./layout.js";
import { openPreview } from "./preview.js";
import { drawSelectionBar } from "./selection-bar.js";
import { applyLayout, draw } from "./view.js";

/**
 * A group is `{key, title, note, tag, mixed, items}`, and an item has an `id`. `describe(item)` gives `{src, large, name, flag,
 * detail}`, and `actionsFor(items)` a list of `{key, text, groupText, icon, main, run}`.
 */
export class Grid {
  element = h("div.grid");
  bar = h("div.selection", { role: "toolbar", "aria-label": "Selection", hidden: true });
  groups = [];
  layout = { boxes: [] };
  places = new Map(); // of the items not folded away, in order: id → [box, index]
  selection = new Set();
  cursor = null;
  onChange = null;
  #unfolded = new Set();

  constructor({ describe, actionsFor, undo, fold = true, signal }) {
    Object.assign(this, { describe, actionsFor, undo, fold });
    for (const name of ["scroll", "resize"])
      addEventListener(name, () => this.element.isConnected && draw(this), { signal });
    let width = 0;
    const observer = new ResizeObserver(
      () => width !== (width = this.element.clientWidth) && requestAnimationFrame(() => this.show(this.groups)),
    );
    observer.observe(this.element);
    signal.addEventListener("abort", () => observer.disconnect());
    listen(this, signal);
  }

  get current() {
    const [box, index] = this.places.get(this.cursor) ?? [];
    return this.layout.boxes[box]?.items[index];
  }

  get currentGroup() {
    return this.layout.boxes[this.places.get(this.cursor)?.[0]]?.group;
  }

  get selected() {
    return this.selection.size
      ? this.groups.flatMap((group) => group.items.filter((item) => this.selection.has(item.id)))
      : [];
  }

  show(groups) {
    const { element, layout: old, places: oldPlaces, cursor: oldCursor } = this;
    const focused = [element, this.bar].some((part) => part.contains(document.activeElement)) && document.activeElement;
    const byKeyboard = focused && focused.matches(":focus-visible");
    const { fontSize, scrollPaddingTop } = getComputedStyle(document.documentElement);
    const [y, scrolled] = [parseFloat(scrollPaddingTop) - element.getBoundingClientRect().top, scrollY];

    this.groups = groups;
    this.layout = layOut(
      groups,
      element.clientWidth || innerWidth,
      parseFloat(fontSize),
      (group) => this.fold && !this.#unfolded.has(group.key),
    );
    this.places = new Map();
    this.layout.boxes.forEach((box, at) => box.items.forEach((item, index) => this.places.set(item.id, [at, index])));
    this.selection = new Set(this.selected.map((item) => item.id));
    if (!this.places.has(oldCursor)) this.cursor = this.#heir(old, oldPlaces);

    applyLayout(element, this.layout);
    const shift = drift(old.boxes, this.layout.boxes, y);
    if (Math.abs(shift) >= 1) scrollTo(0, scrolled + shift);
    this.redraw();
    if (focused && focused !== document.activeElement) this.focus(byKeyboard && this.cursor !== oldCursor);
    this.onChange?.();
  }

  /** Who takes the cursor from an item that left: the next in its group, else the last before it there, else the nearest. */
  #heir(old, oldPlaces) {
    if (!oldPlaces.has(this.cursor)) return this.places.keys().next().value;
    const [box, index] = oldPlaces.get(this.cursor);
    const [mates, ids] = [old.boxes[box].items.map((item) => item.id), [...oldPlaces.keys()]];
    const around = (list, at) => [...list.slice(at), ...list.slice(0, at).reverse()];
    return [...around(mates, index), ...around(ids, ids.indexOf(this.cursor)), ...this.places.keys()].find((id) =>
      this.places.has(id),
    );
  }

  redraw() {
    draw(this);
    drawSelectionBar(this);
  }

  focus(reveal = true) {
    const tile = this.element.querySelector(`.tile[data-key="${CSS.escape(this.cursor)}"]`);
    (tile ?? document.querySelector("main")).focus({ preventScroll: true });
    if (reveal) tile?.scrollIntoView({ block: "nearest" });
  }

  moveTo(id) {
    this.cursor = id;
    this.redraw();
    this.focus();
  }

  select(ids, wanted) {
    for (const id of ids) this.selection[wanted ? "add" : "delete"](id);
    this.redraw();
  }

  selectNothing() {
    if (this.bar.contains(document.activeElement)) this.focus(false);
    this.select([...this.selection], false);
  }

  unfold(key) {
    const { group, items } = this.layout.boxes.find((box) => box.group.key === key);
    this.#unfolded.add(key);
    this.show(this.groups);
    this.moveTo(group.items[items.length].id);
  }

  /** What the key `letter` does to `items`, if anything. */
  action(items, letter) {
    const action = items.length > 0 && this.actionsFor(items).find((each) => each.key === letter);
    return action && (() => attempt(action.run));
  }

  undoer(key) {
    return this.undo && (key === "u" || key === "Ctrl+z") && (() => attempt(this.undo));
  }

  #enter(key) {
    const { items } = this.groups.find((group) => group.key === key);
    this.cursor = items[0].id;
    return items;
  }

  actOnGroup(key, letter) {
    return this.action(this.#enter(key), letter)?.();
  }

  previewGroup(key) {
    this.#unfolded.add(key);
    this.#enter(key);
    this.show(this.groups);
    return openPreview(this);
  }
}
