// One photo at a time, large. It shows the grid's cursor, so a decision brings up the next photo.
import { h, refill } from "../core/dom.js";
import { onKeys } from "../core/keys.js";
import { button } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { neighbour } from "./layout.js";
import { actionButton } from "./selection-bar.js";

export async function openPreview(grid) {
  await openDialog(
    "Photo",
    (close, dialog) => {
      const [stage, caption, controls] = [h("div.stage"), h("div.caption", { "aria-live": "polite" }), h("div.row")];
      const beside = (key) => neighbour(grid.layout, grid.places.get(grid.cursor), key);
      const act = (key) => grid.action([grid.current], key);

      function step(key) {
        grid.cursor = beside(key)?.id ?? grid.cursor;
        drawPhoto();
      }

      function drawPhoto() {
        if (!grid.current) return close();
        const { large, name, detail } = grid.describe(grid.current);
        const actions = grid.actionsFor([grid.current]);
        refill(stage, large, () => (large ? h("img", { src: large, alt: name }) : h("span.emblem", icon("alarm"))));
        refill(caption, [name, detail], () => [h("strong", detail), h("bdi", name)]);
        refill(
          controls,
          actions.map((action) => action.text),
          () => actions.map((each) => actionButton(each, () => act(each.key)?.(), each.main ? "primary" : "")),
        );
        previous.ariaDisabled = beside("ArrowLeft") ? null : "true";
        next.ariaDisabled = beside("ArrowRight") ? null : "true";
      }

      const previous = button({
        text: "Previous photo",
        icon: "back",
        kind: "square previous",
        run: () => step("ArrowLeft"),
      });
      const next = button({ text: "Next photo", icon: "next", kind: "square next", run: () => step("ArrowRight") });
      const leave = button({ text: "Close", icon: "close", kind: "square leave", run: () => close() });
      onKeys(dialog, (key, { repeat }) =>
        key === "ArrowLeft" || key === "ArrowRight" ? () => step(key) : !repeat && (grid.undoer(key) || act(key)),
      );
      grid.onChange = drawPhoto;
      drawPhoto();
      return [
        h("div.frame", stage, leave, previous, next, h("div.toasts", { role: "status" })),
        h("footer", caption, controls),
      ];
    },
    "preview",
  );
  grid.onChange = null;
  grid.moveTo(grid.cursor);
}
