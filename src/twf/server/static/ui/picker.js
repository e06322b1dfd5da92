// Chooses a class by typing part of its name.
import { storedImage } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { model } from "../core/status.js";
import { number, quote, searchable, tidy } from "../core/words.js";
import { picture } from "./controls.js";
import { cancelButton, nameField, openDialog } from "./dialog.js";
import { icon } from "./icons.js";

const MOST_SHOWN = 30;

export const coverOf = (name) => model.classes.get(name)?.cover && storedImage(model.classes.get(name).cover);

/** Best first. A new name goes before the classes that merely contain it when `naming`, and otherwise last. */
function optionsFor(typed, known, { create, naming }) {
  const wanted = searchable(typed);
  const same = (each) => each.name.toLowerCase() === typed.toLowerCase();
  const rank = (each) => (same(each) ? 0 : each.key === wanted ? 1 : each.key.startsWith(wanted) ? 2 : 3);
  const matches = known.filter((each) => wanted.split(" ").every((word) => each.key.includes(word)));
  const options = matches.sort((first, second) => rank(first) - rank(second)).slice(0, MOST_SHOWN);
  const hidden = matches.length - options.length;
  if (create && typed && !matches.some(same)) {
    options.splice(naming ? options.filter((each) => rank(each) < 2).length : options.length, 0, {
      name: typed,
      fresh: true,
    });
  }
  return { options, hidden };
}

/**
 * Resolves to a name, or to undefined. `likely` names come first, `except` is left out, and `waiting` maps names that
 * the model has yet to learn to a picture.
 */
export function pickClass({
  title,
  pictures = [],
  likely = [],
  except,
  waiting = new Map(),
  create = true,
  naming = false,
}) {
  const exists = (name) => name !== except && (model.classes.has(name) || waiting.has(name));
  const names = new Set([...likely, ...waiting.keys(), ...model.classes.keys()].filter(exists));
  const known = [...names].map((name) => ({ name, key: searchable(name), cover: coverOf(name) ?? waiting.get(name) }));

  return openDialog(
    title,
    (close) => {
      const list = h("ul.options", { id: "class-options", role: "listbox", "aria-label": "Classes", tabindex: "-1" });
      const note = h("span", { role: "status" });
      const placeholder = !create ? "Find a class" : known.length ? "Find a class, or type a new name" : "Type a name";
      const input = nameField({
        role: "combobox",
        placeholder,
        "aria-label": "Class",
        "aria-controls": list.id,
        "aria-expanded": "true",
        "aria-autocomplete": "list",
        oninput: search,
        onkeydown,
      });
      let active;

      function activate(index) {
        active = index;
        [...list.children].forEach((option, each) => (option.ariaSelected = String(each === index)));
        input.setAttribute("aria-activedescendant", list.children[index]?.id ?? "");
        list.children[index]?.scrollIntoView({ block: "nearest" });
      }

      function search() {
        const { options, hidden } = optionsFor(tidy(input.value), known, { create, naming });
        const row = ({ name, fresh, cover }, index) =>
          h(
            fresh ? "li.fresh" : "li",
            { id: `class-option-${index}`, role: "option", onclick: () => close(name) },
            cover ? picture(cover) : h("span.picture", icon(fresh ? "plus" : "name")),
            h("bdi", fresh ? `New class ${quote(name)}` : name),
          );
        fill(list, options.map(row));
        note.textContent = hidden
          ? `${number(hidden)} more; type to find them`
          : !options.length && input.value
            ? "No class matches"
            : "";
        activate(input.value.trim() ? 0 : -1);
      }

      function onkeydown(event) {
        const size = list.children.length;
        if (event.isComposing || !size) return;
        if (event.key === "Enter") list.children[active]?.click();
        else if (event.key === "ArrowDown") activate((active + 1) % size);
        else if (event.key === "ArrowUp") activate((Math.max(active, 0) + size - 1) % size);
        else return;
        event.preventDefault();
      }

      search();
      return [
        h(
          "div.strip",
          pictures.slice(0, 6).map((src) => picture(src)),
        ),
        input,
        list,
        h("footer", note, cancelButton(close)),
      ];
    },
    "picker",
  );
}
