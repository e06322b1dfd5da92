// Ways to use the model elsewhere: as a file, or over HTTP.
import { get, post, remove } from "../core/api.js";
import { h, refill } from "../core/dom.js";
import { follow } from "../core/events.js";
import { model, refreshStatus, status } from "../core/status.js";
import { megabytes, sentence } from "../core/words.js";
import { jobProgress } from "../learning/progress.js";
import { button, link } from "../ui/controls.js";
import { notice } from "../ui/states.js";
import { attempt } from "../ui/toast.js";

export function exportCard(signal) {
  const small = h("input", { type: "checkbox", role: "switch" });
  const place = h("div.stack", { role: "status" });
  const [progress, updateProgress] = jobProgress();
  let whole = null; // the ended job with its result, which the polled one lacks

  const start = () => post("export", { int8: small.checked }).then(refreshStatus);

  function controls(job) {
    if (job?.state === "running")
      return [
        progress,
        h("div.row", button({ text: "Cancel", run: () => remove(`jobs/${job.id}`).then(refreshStatus) })),
      ];
    const ready =
      job?.state === "done" &&
      job.version === model.version &&
      whole?.id === job.id &&
      whole.result?.int8 === small.checked;
    const download =
      ready &&
      link({
        text: `Download (${megabytes(whole.result.bytes)})`,
        icon: "download",
        kind: "primary",
        href: `api/jobs/${job.id}/file`,
        download: true,
      });
    return [
      job?.state === "failed" && notice({ icon: "alarm", tone: "bad" }, sentence(job.error)),
      h("div.row", download || button({ text: "Export", icon: "download", run: start })),
    ];
  }

  function draw() {
    const job = status.health.job?.kind === "export" ? status.health.job : null;
    if (job?.state === "running") updateProgress({ ...job, task: "Exporting" });
    if (job?.state === "done" && whole?.id !== job.id) {
      whole = { id: job.id };
      attempt(async () => {
        whole = await get(`jobs/${job.id}`);
        small.checked = whole.result.int8;
        draw();
      });
    }
    small.disabled = job?.state === "running";
    refill(place, [job?.id, job?.state, whole?.result, small.checked, model.version], () => controls(job));
  }

  small.addEventListener("change", draw);
  follow("status", draw, signal);
  return h(
    "section.card",
    h("h2", "Take it with you"),
    h("p", "The model as one ONNX file, which runs without twf."),
    model.info.bars_commercial_use &&
      notice({ icon: "alarm", tone: "warn" }, "The licence of the network it is built on bars commercial use."),
    h("label.switch", small, "Smaller and faster (8-bit)"),
    place,
  );
}

export function endpointCard() {
  const url = new URL("api/predict", location.href).href.replaceAll("'", "%27");
  return h(
    "section.card",
    h("h2", "Ask it from a program"),
    h("p", "This server answers with the latest model. If it has a token, send that as a bearer token."),
    h("pre", `curl -F file=@photo.jpg \\\n'${url}'`),
  );
}
