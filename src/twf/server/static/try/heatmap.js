// Shows where the model looked, by dimming the rest of the photo.
import { h } from "../core/dom.js";

const SHADE = [10, 14, 24];
const DARKEST = 215;

/** One pixel for each cell; the browser stretches it smoothly over the photo. */
export function heatmap(rows) {
  const canvas = h("canvas.heatmap", { width: rows[0].length, height: rows.length, role: "img", "aria-label": "The parts that mattered most are bright" });
  const pixels = rows.flat().flatMap((heat) => [...SHADE, DARKEST * (1 - heat) ** 1.5]);
  canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels), canvas.width), 0, 0);
  return canvas;
}
