// Line icons on a grid of 20.
import { svg } from "../core/dom.js";

const RING = "M10 2.5a7.5 7.5 0 1 0 0 15a7.5 7.5 0 0 0 0-15z";
const PATHS = {
  alarm: "M10 3l7.5 13.5h-15zM10 8.5v3.5M10 14.2v.1",
  back: "M12 5l-5 5 5 5",
  check: "M4.5 10.5l3.5 3.5 7.5-8",
  classes: "M3 3h5.5v5.5H3zM11.5 3H17v5.5h-5.5zM3 11.5h5.5V17H3zM11.5 11.5H17V17h-5.5z",
  close: "M5 5l10 10M15 5L5 15",
  download: "M10 3v10M6 9.5l4 4 4-4M4 17h12",
  enlarge: "M12 4h4v4M16 4l-4.5 4.5M8 16H4v-4M4 16l4.5-4.5",
  folder: "M2.5 4.5h5l2 2.5h8v9h-15z",
  history: `${RING}M10 6v4.3l2.8 1.7`,
  inbox: "M2.5 11L5 4h10l2.5 7v5h-15zM2.5 11H7l1 2h4l1-2h4.5",
  info: `${RING}M10 9.5v4M10 6.6v.1`,
  keyboard: "M2 5h16v10H2zM5.5 8.3h.1M8.5 8.3h.1M11.5 8.3h.1M14.5 8.3h.1M6.5 12h7",
  learning:
    "M9 4c.6 4.2 2.3 5.9 6.5 6.5c-4.2.6-5.9 2.3-6.5 6.5c-.6-4.2-2.3-5.9-6.5-6.5C6.7 9.9 8.4 8.2 9 4zM15.5 2.5v4M13.5 4.5h4",
  lock: "M4.5 9h11v8h-11zM7 9V6a3 3 0 0 1 6 0v3",
  merge: "M3 5h3l5 5h6M3 15h3l5-5M14 7l3 3-3 3",
  move: "M3.5 10h12M11 5.5l4.5 4.5-4.5 4.5",
  name: "M3 3h6.5l8 8-6.5 6.5-8-8zM6.7 6.7h.1",
  next: "M8 5l5 5-5 5",
  offline: "M7 3v4M13 3v4M4.5 7h11v2.5a5.5 5.5 0 0 1-11 0zM10 15v3",
  photo: "M2.5 4h15v12h-15zM2.5 13.5l4.5-4.5 6.5 7M11.5 13.5l2.5-2.5 3.5 3.5M13 7.5h.1",
  plus: "M10 4v12M4 10h12",
  rename: "M3.5 16.5l.8-3.8L13.5 3.5l3 3-9.2 9.2zM11.5 5.5l3 3",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11a5.5 5.5 0 0 0 0-11zM13 13l4 4",
  trash: "M3.5 5.5h13M7.5 5.5V3h5v2.5M5 5.5L5.8 17h8.4L15 5.5",
  try: "M3 7V3h4M13 3h4v4M17 13v4h-4M7 17H3v-4M10 7.5a2.5 2.5 0 1 0 0 5a2.5 2.5 0 0 0 0-5z",
  undo: "M7 4L3.5 7.5 7 11M3.5 7.5H12a4.3 4.3 0 0 1 0 8.6H8",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
