// The latest job that teaches the model, and how one is started. Emits "lesson".
import { get, post, remove } from "../core/api.js";
import { emit, on } from "../core/events.js";
import { model, refreshStatus, status } from "../core/status.js";
import { photoCount } from "../core/words.js";
import { afterDecisions } from "../inbox/store.js";
import { button } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { announce, clearToast, toast } from "../ui/toast.js";

const SEEN = `twf seen ${location.pathname}`;
const ENDINGS = { done: "Learning has finished", failed: "Learning failed", cancelled: "Learning was cancelled" };

export const lesson = {
  job: null,
  /** It has ended, and the user has yet to keep it or roll it back. */
  get unseen() {
    const { job } = this;
    return (
      Boolean(job) && (job.state === "failed" || canRollBack(job.version)) && sessionStorage.getItem(SEEN) !== job.id
    );
  },
};

export const canRollBack = (version) => version === model.version && model.info?.rollbacks > 0;

export function markSeen() {
  sessionStorage.setItem(SEEN, lesson.job.id);
  emit("lesson");
}

/** Follows a job that the server has just accepted. */
export async function begin(request) {
  lesson.job = await request;
  clearToast(); // too late for its Undo
  emit("lesson");
  await refreshStatus();
}

export const cancelLesson = () => remove(`jobs/${lesson.job.id}`).then(refreshStatus);

async function learn() {
  await begin(afterDecisions(() => post("learn")));
  location.hash = "#learning";
}

export const learnButton = (ready) =>
  button({
    text: ready ? `Learn ${photoCount(ready)}` : "Learn",
    icon: "learning",
    kind: "primary",
    off: !ready,
    hint: ready ? null : "Confirm or name some photos first",
    run: () => (lesson.job?.state === "running" ? (location.hash = "#learning") : learn()),
  });

export async function rollBack(what) {
  const { version } = model;
  const text = `The model goes back to how it was before ${what}. Photos learned from the inbox return there with their labels. A rollback can’t be undone.`;
  if (!(await ask({ title: "Roll back?", text, yes: "Roll back", danger: true }))) return;
  await post("rollback", { version });
  await refreshStatus();
  toast("Rolled back");
}

let fetching = false;

on("status", async () => {
  if (status.offline || status.locked || fetching) return;
  const { job: old } = lesson;
  const told = status.health.job?.kind === "export" ? null : status.health.job;
  const same = told && told.id === old?.id;
  if (same && told.state === "running")
    Object.assign(old, { task: told.task, done: told.done, total: told.total, seconds: told.seconds });
  else if (told ? !same || old.state === "running" : old?.state === "running") {
    fetching = true;
    // A server that has restarted knows nothing of the job.
    const lost = (error) =>
      error.status === 404 ? { ...old, state: "failed", error: "The server was restarted" } : old;
    const fresh = await get(`jobs/${(told ?? old).id}`).catch(lost);
    fetching = false;
    if (lesson.job === old) lesson.job = fresh;
    if (old?.state === "running" && ENDINGS[fresh.state]) announce(ENDINGS[fresh.state]);
  }
  emit("lesson");
});
