// Shows where the model looked, from dark blue to yellow.
import { h } from "../core/dom.js";

const RAMP = [
  [16, 20, 70],
  [96, 40, 140],
  [215, 70, 100],
  [252, 160, 50],
  [255, 245, 130],
];
const OPACITY = 150;

function colourOf(heat) {
  const place = heat * (RAMP.length - 1);
  const [low, high] = [RAMP[Math.floor(place)], RAMP[Math.ceil(place)]];
  return [...low.map((level, channel) => level + (high[channel] - level) * (place % 1)), OPACITY];
}

/** One pixel for each cell; the browser stretches it smoothly over the photo. */
export function heatmap(rows) {
  const canvas = h("canvas", { width: rows[0].length, height: rows.length });
  const pixels = new Uint8ClampedArray(rows.flat().flatMap(colourOf));
  canvas.getContext("2d").putImageData(new ImageData(pixels, canvas.width), 0, 0);
  return h("div.heatmap", canvas, h("span.flag", "Yellow mattered most"));
}
