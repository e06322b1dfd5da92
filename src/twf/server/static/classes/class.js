// One class and its stored photos.
import { get } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { follow } from "../core/events.js";
import { model } from "../core/status.js";
import { photoCount, quote } from "../core/words.js";
import { Grid } from "../grid/grid.js";
import { button } from "../ui/controls.js";
import { backLink, heading, loader, state } from "../ui/states.js";
import { describeStored, forgetClass, mergeClass, renameClass } from "./actions.js";
import { actionsFor, describe, findingsOf } from "./check.js";

export function showClass(root, signal, parameters) {
  const name = parameters.get("name") ?? "";
  const grid = new Grid({
    describe: (image) => (image.finding ? describe(image) : describeStored(image, `Stored as ${quote(name)}`)),
    actionsFor,
    fold: false,
    signal,
  });
  const [top, placeholder] = [h("div"), h("div")];
  let [images, suspicious] = [[], []];

  function drawImages() {
    const suspects = new Set(suspicious.flatMap((group) => group.items.map((image) => image.id)));
    const items = images.filter((image) => !suspects.has(image.id));
    const title = suspects.size ? "The other photos" : "Stored photos";
    grid.show([
      ...suspicious,
      ...(items.length ? [{ key: "stored", title, mixed: true, note: photoCount(items.length), items }] : []),
    ]);
  }

  const loadImages = loader(
    placeholder,
    `images?${new URLSearchParams({ label: name })}`,
    "Fetching the photos…",
    async (answer) => {
      const { version } = model;
      [images, suspicious] = [answer, []];
      fill(
        placeholder,
        !images.length &&
          state({
            icon: "photo",
            title: "No stored photos",
            text: "The model knows this class, but keeps no photo of it.",
          }),
      );
      drawImages();
      const audit = images.length > 0 && (await get("audit").catch(() => null)); // the list of classes tells of a failed audit
      if (!audit || version !== model.version || signal.aborted) return;
      suspicious = findingsOf(audit)
        .groups.filter((group) => group.items[0].label === name)
        .map((group) => ({ ...group, note: photoCount(group.items.length) }));
      drawImages();
    },
    signal,
  );

  fill(root, backLink("Classes", "#classes"), top, placeholder, grid.element, grid.bar);
  follow(
    "model",
    () => {
      if (!model.classes.has(name)) {
        grid.show([]);
        fill(top);
        return fill(
          placeholder,
          state({
            icon: "classes",
            title: `No class is called ${quote(name)}`,
            text: "It may have been renamed, merged or removed.",
          }),
        );
      }
      const alone = model.classes.size === 1;
      fill(
        top,
        heading(h("bdi", name), "Select a photo that doesn’t belong here, to move or remove it.", [
          button({ text: "Rename", icon: "rename", run: () => renameClass(name) }),
          button({ text: "Merge", icon: "merge", off: alone, run: () => mergeClass(name) }),
          button({ text: "Remove class", icon: "trash", off: alone, run: () => forgetClass(name) }),
        ]),
      );
      loadImages();
    },
    signal,
  );
}
