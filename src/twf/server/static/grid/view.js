// The elements of the groups and photos in sight. They are kept between draws, and the focus with them.
import { h, refill } from "../core/dom.js";
import { number } from "../core/words.js";
import { button, picture } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { itemsBetween } from "./layout.js";

const MARGIN = 500; // px drawn beyond the window

/** Gives `parent` one child for each key, in order, moving as few as it can. */
function reconcile(parent, keys, make) {
  const wanted = new Set(keys);
  for (const child of [...parent.children]) if (!wanted.has(child.dataset.key)) child.remove();
  const kept = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  return keys.map((key, index) => {
    const child = kept.get(key) ?? make();
    child.dataset.key = key;
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
    return child;
  });
}

function place(element, index, { columns, step }) {
  element.style.left = `${(index % columns) * step}px`;
  element.style.top = `${Math.floor(index / columns) * step}px`;
}

const newTile = () => h("div.tile", { role: "option" });
const newGroup = () =>
  h(
    "section.group",
    h("header"),
    h("div.cells", h("div", { role: "listbox", "aria-multiselectable": "true" }), h("div")),
  );

function drawTile(tile, { src, name, flag }) {
  tile.ariaLabel = flag ? `${name}, ${flag}` : name;
  refill(tile, [src, name, flag], () => [
    src ? picture(src) : h("span.picture.missing", icon("alarm"), h("bdi", name)),
    h("span.tick", icon("check")),
    h("span.enlarge", { title: "Look closer" }, icon("enlarge")),
    flag && h("span.flag", flag),
  ]);
}

function drawHeading(header, { key, title, note, tag, mixed, items }, grid) {
  const actions = grid.actionsFor(items).filter((action) => !mixed || action.key !== "c");
  const oneByOne = () =>
    button({
      text: "One by one",
      kind: "soft small",
      label: `One by one: ${title}`,
      run: () => void grid.previewGroup(key),
    });
  const control = ({ text, groupText = text, icon, key: letter, main }) =>
    button({
      text: groupText,
      icon,
      kind: main && !mixed ? "soft small" : letter === "m" ? "quiet small move" : "quiet small square",
      label: `${groupText}: ${title}`,
      hint: `${groupText} (Shift+${letter.toUpperCase()})`,
      // The second click of a double click would land on the group that moved up.
      run: (event) => event.detail < 2 && grid.actOnGroup(key, letter),
    });
  refill(header, [title, note, tag, actions.map((action) => action.text)], () => [
    h("div", h("h2", { title }, h("bdi", title), tag && h("span.tag", tag)), h("p", { title: note }, note)),
    h("div.row", mixed && oneByOne(), actions.map(control)),
  ]);
}

function drawGroup(section, box, grid, [top, bottom], cursorIndex) {
  const { layout, selection } = grid;
  const [header, cells] = section.children;
  const [list, more] = cells.children;
  section.style.top = `${box.top}px`;
  section.style.height = `${box.bottom - box.top}px`;
  list.ariaLabel = box.group.title;
  if (section.group !== box.group) drawHeading(header, (section.group = box.group), grid);

  const [from, to] = itemsBetween(layout, box, top, bottom);
  const inSight = Array.from({ length: Math.max(0, to - from) }, (_, offset) => from + offset);
  const stop = cursorIndex ?? 0; // where Tab enters this group
  const indices = [...new Set([...inSight, stop])].sort((first, second) => first - second);
  reconcile(
    list,
    indices.map((index) => box.items[index].id),
    newTile,
  ).forEach((tile, at) => {
    const index = indices[at];
    drawTile(tile, grid.describe(box.items[index]));
    place(tile, index, layout);
    tile.tabIndex = index === stop ? 0 : -1;
    tile.ariaSelected = String(selection.has(tile.dataset.key));
    Object.assign(tile, { ariaPosInSet: index + 1, ariaSetSize: box.group.items.length });
  });

  const hidden = box.group.items.length - box.items.length;
  refill(
    more,
    hidden,
    () =>
      hidden > 0 &&
      h(
        "button.more",
        { onclick: () => grid.unfold(section.group.key) },
        h("strong", `+${number(hidden)}`),
        "Show all",
      ),
  );
  if (hidden) place(more.firstChild, box.items.length, layout);
}

export function draw(grid) {
  const { element, layout } = grid;
  const y = -element.getBoundingClientRect().top;
  const sight = [y - MARGIN, y + innerHeight + MARGIN];
  const [cursorBox, cursorIndex] = grid.places.get(grid.cursor) ?? [];
  const focusedKey = document.activeElement.closest(".group")?.dataset.key;
  const boxes = layout.boxes.filter(
    (box, at) => (box.bottom > sight[0] && box.top < sight[1]) || at === cursorBox || box.group.key === focusedKey,
  );
  element.classList.toggle("selecting", grid.selection.size > 0);
  reconcile(
    element,
    boxes.map((box) => box.group.key),
    newGroup,
  ).forEach((section, at) =>
    drawGroup(section, boxes[at], grid, sight, boxes[at] === layout.boxes[cursorBox] ? cursorIndex : null),
  );
}

export function applyLayout(element, { height, step, gap, left, head, beside }) {
  element.classList.toggle("beside", beside);
  for (const [name, size] of Object.entries({ height, tile: step - gap, left, head }))
    element.style.setProperty(`--${name}`, `${size}px`);
}
