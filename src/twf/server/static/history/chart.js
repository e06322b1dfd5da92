// Accuracy after each update, as a line.
import { svg } from "../core/dom.js";
import { percent, photoCount } from "../core/words.js";

const HEIGHT = 200;
const EDGE = { left: 44, right: 24, top: 24, bottom: 28 };
const ROOM = 56; // px that a label needs

/** `points` are `{update, share, images}`. Drawn at its true width, so that its text keeps its size. */
export function accuracyChart(points, width) {
  const lowest = Math.min(...points.map((point) => point.share));
  const floor = [0.8, 0.6, 0.4].find((each) => lowest > each) ?? 0;
  const span = width - EDGE.left - EDGE.right;
  const x = (index) => EDGE.left + (span * (index + 0.5)) / points.length;
  const y = (share) => EDGE.top + ((HEIGHT - EDGE.top - EDGE.bottom) * (1 - share)) / (1 - floor);
  const stride = Math.ceil((ROOM * points.length) / span);
  const wordy = span / points.length > 1.5 * ROOM;

  const rule = (share) => [
    svg("line", { x1: EDGE.left, x2: width, y1: y(share), y2: y(share) }),
    svg("text.level", { x: EDGE.left - 8, y: y(share) + 4 }, percent(share)),
  ];
  const mark = ({ update, share, images }, index) => [
    svg(
      "circle",
      { cx: x(index), cy: y(share), r: stride > 3 ? 2.5 : 4.5 },
      svg("title", `Update ${update}: ${percent(share)} of ${photoCount(images)}`),
    ),
    (points.length - 1 - index) % stride === 0 && [
      svg("text.value", { x: x(index), y: y(share) - 11 }, percent(share)),
      svg("text", { x: x(index), y: HEIGHT - 6 }, wordy ? `Update ${update}` : String(update)),
    ],
  ];
  const label = `Right answers after each update: ${points
    .slice(-10)
    .map((point) => percent(point.share))
    .join(", ")}`;
  return svg(
    "svg.chart",
    { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": label },
    [floor, (floor + 1) / 2, 1].map(rule),
    svg("polyline", { points: points.map((point, index) => `${x(index)},${y(point.share)}`).join(" ") }),
    points.map(mark),
  );
}
