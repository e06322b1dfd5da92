// What can be decided about photos in the inbox.
import { thumbnailOf } from "../core/api.js";
import { photoCount, quote } from "../core/words.js";
import { ask } from "../ui/dialog.js";
import { pickClass } from "../ui/picker.js";
import { toast } from "../ui/toast.js";
import { decide, deletePhotos, photosAt, stageOf, undoDecision } from "./store.js";

export async function undo() {
  await undoDecision();
  toast("Undone");
}

async function record(message, ...decisions) {
  await decide(...decisions);
  toast(message, { undo });
}

const guessOf = (photo) => photo.suggestion ?? photo.nearest;

function confirm(photos) {
  const decisions = [...Map.groupBy(photos, guessOf)].map(([label, photos]) => ({ photos, action: "label", label }));
  return record(
    `Confirmed ${photoCount(photos.length)}${decisions.length === 1 ? ` as ${quote(decisions[0].label)}` : ""}`,
    ...decisions,
  );
}

/** The names given in the inbox, each with a picture. */
export const waitingNames = () => new Map(photosAt("ready").map((photo) => [photo.label, thumbnailOf(photo.id)]));

async function label(photos) {
  const label = await pickClass({
    title: photos.length === 1 ? "What is in this photo?" : `What is in these ${photoCount(photos.length)}?`,
    pictures: photos.slice(0, 6).map((photo) => thumbnailOf(photo.id)),
    likely: photos.map((photo) => photo.nearest),
    waiting: waitingNames(),
    naming: photos.every((photo) => photo.group !== null && photo.label === null),
  });
  if (label)
    await record(`Labelled ${photoCount(photos.length)} as ${quote(label)}`, { photos, action: "label", label });
}

export function actionsFor(photos) {
  const stage = stageOf(photos[0]);
  const readable = photos.filter((photo) => !photo.error);
  // A guess at a photo that is hard to place is too weak to confirm in bulk.
  const confirmable = (photo) =>
    (photos.length === 1 && photo.group === null ? guessOf(photo) : photo.suggestion) !== null;
  const suggested = stage === "review" ? readable.filter(confirmable) : [];
  const naming = stage === "review" && !suggested.length;
  const clear = () => record(`Put ${photoCount(photos.length)} back to review`, { photos, action: "clear" });
  const discard = () => record(`Discarded ${photoCount(photos.length)}`, { photos, action: "discard" });
  const all = {
    confirm: suggested.length > 0 && {
      key: "c",
      text: "Confirm",
      icon: "check",
      main: true,
      run: () => confirm(suggested),
    },
    label: readable.length > 0 && {
      key: "m",
      text: naming ? "Name" : "Move",
      icon: naming ? "name" : "move",
      main: !suggested.length,
      run: () => label(readable),
    },
    clear: { key: "b", text: "Put back", icon: "undo", main: stage === "discarded", run: clear },
    discard: { key: "d", text: "Discard", icon: "trash", main: !readable.length, run: discard },
  };
  const offered = {
    review: ["confirm", "label", "discard"],
    ready: ["label", "clear", "discard"],
    discarded: ["clear"],
  }[stage];
  return offered.map((name) => all[name]).filter(Boolean);
}

export async function deleteDiscarded() {
  const title = `Delete ${photoCount(photosAt("discarded").length)} for good?`;
  const text = "They leave the inbox, and this can’t be undone. Your own files are not touched.";
  if (await ask({ title, text, yes: "Delete", danger: true }))
    toast(`Deleted ${photoCount(await deletePhotos("discarded"))}`);
}
