// A running job's progress.
import { h } from "../core/dom.js";
import { duration, percent } from "../core/words.js";
import { setProgress } from "../ui/controls.js";

const PLAIN_WORDS = new Map([
  ["Reading images", "Reading the photos"],
  ["Computing features", "Studying the photos"],
  ["Finding the images that the model has met", "Looking for photos it has seen before"],
  ["Fisher information", "Noting what must not be forgotten"],
  ["Training", "Practising on new and old photos"],
]);

/** Returns the element, and a function that brings it up to date with a job. */
export function jobProgress() {
  const [task, figures, bar] = [
    h("strong", { role: "status" }),
    h("span", { "aria-live": "off" }),
    h("progress", { "aria-label": "Progress" }),
  ];
  function update(job) {
    const words = PLAIN_WORDS.get(job.task) ?? (job.task || "Getting ready");
    if (task.textContent !== words) task.textContent = words;
    figures.textContent = [job.total && percent(job.done / job.total), `${duration(job.seconds)} so far`]
      .filter(Boolean)
      .join(" · ");
    setProgress(bar, job.done, job.total);
  }
  return [h("div.progress", h("div", task, figures), bar), update];
}
