// The inbox as the server has it, with the user's latest decisions shown at once. Emits "inbox".
import { get, post, remove } from "../core/api.js";
import { emit, on } from "../core/events.js";
import { status } from "../core/status.js";

export const inbox = { revision: null, photos: [], undo: 0, learned: 0, loaded: false, error: null };
let queue = Promise.resolve();
let unanswered = 0;
let fetching = false;

export const stageOf = (photo) => (photo.discarded ? "discarded" : photo.label === null ? "review" : "ready");
export const photosAt = (stage) => inbox.photos.filter((photo) => stageOf(photo) === stage);

/** Requests go one after another, so that decisions and undos arrive in the order they were made. */
function inTurn(work) {
  const result = queue.then(work);
  queue = result.catch(() => {});
  return result;
}

export async function refreshInbox() {
  fetching = true;
  try {
    const fresh = await inTurn(() => get("inbox"));
    if (!unanswered) Object.assign(inbox, fresh, { loaded: true, error: null }); // else it lacks a decision; the next poll asks again
  } catch (error) {
    inbox.error = error;
  }
  fetching = false;
  emit("inbox");
}

function apply(changes) {
  const byId = new Map(changes.map((change) => [change.id, change]));
  for (const photo of inbox.photos) if (byId.has(photo.id)) Object.assign(photo, byId.get(photo.id));
  emit("inbox");
}

async function change(path, body) {
  unanswered += 1;
  try {
    const { revision, undo, changed } = await inTurn(() => post(path, body));
    Object.assign(inbox, { undo, revision: revision === inbox.revision + 1 ? revision : null });
    apply(changed);
  } finally {
    unanswered -= 1;
  }
}

/** `decisions` are `{photos, action, label}`, and make one step to undo. */
export async function decide(...decisions) {
  const before = decisions.flatMap(({ photos }) =>
    photos.map(({ id, label, discarded }) => ({ id, label, discarded })),
  );
  apply(
    decisions.flatMap(({ photos, action, label = null }) =>
      photos.map(({ id }) => ({ id, label, discarded: action === "discard" })),
    ),
  );
  try {
    await change("inbox/decisions", {
      decisions: decisions.map(({ photos, ...rest }) => ({ ids: photos.map((photo) => photo.id), ...rest })),
    });
  } catch (error) {
    inbox.revision = null;
    apply(before);
    throw error;
  }
}

export const undoDecision = () => change("inbox/undo");

/** Waits for the decisions on their way, then does `work`. */
export const afterDecisions = inTurn;

/** `which` is "discarded" or "learned". */
export async function deletePhotos(which) {
  const { removed } = await inTurn(() => remove(`inbox/${which}`));
  await refreshInbox();
  return removed;
}

on("status", () => {
  const theirs = !status.offline && !status.locked && status.health.inbox;
  if (theirs && theirs.revision !== inbox.revision && !fetching && !unanswered) refreshInbox();
});
