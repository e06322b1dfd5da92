// The model's answer for one photo, and the grounds for it.
import { storedImage } from "../core/api.js";
import { address, h } from "../core/dom.js";
import { isSure, percent } from "../core/words.js";
import { meter, picture } from "../ui/controls.js";
import { notice } from "../ui/states.js";
import { heatmap } from "./heatmap.js";

export function figure(src, name, heat) {
  const toggle = heat && h("label.switch", h("input", { type: "checkbox", role: "switch" }), "Show where it looked");
  const onload = () => frame.style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
  const onerror = () => (image.hidden = true); // few browsers show HEIC or TIFF
  const image = h("img", { src, alt: name, draggable: "false", onload, onerror });
  const frame = h("figure.tried", h("div", image, heat && heatmap(heat)), h("figcaption", h("bdi", name), toggle));
  return frame;
}

export function verdict({ label, probability, unfamiliar, top }) {
  const likely = top.slice(0, 3).filter((each, place) => place === 0 || each.probability >= 0.005);
  return h(
    "section.verdict",
    h("p", unfamiliar ? "Its closest guess is" : isSure(probability) ? "This is" : "This might be"),
    h("h2", h("bdi", label)),
    // Chances among the known classes mislead when the photo is of none of them.
    !unfamiliar &&
      h(
        "ul.chances",
        likely.map((each) =>
          h("li", h("bdi", each.label), h("span", percent(each.probability)), meter(each.probability)),
        ),
      ),
    unfamiliar && notice({ tone: "warn" }, "This photo is unlike those it has learned from. It may be something new."),
  );
}

export const neighbours = (images) =>
  images?.length > 0 &&
  h(
    "section",
    h("h3", "The stored photos most like it"),
    h(
      "ul.neighbours",
      images.map(({ id, label, path }) =>
        h(
          "li",
          h(
            "a",
            { href: address("class", { name: label }), title: `${label}: ${path}` },
            picture(storedImage(id)),
            h("bdi", label),
          ),
        ),
      ),
    ),
  );
