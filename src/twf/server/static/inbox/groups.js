// Lays the inbox's photos out in groups, with what needs a person first.
import { previewOf, thumbnailOf } from "../core/api.js";
import { model } from "../core/status.js";
import { byName, isSure, number, photoCount, quote, sentence } from "../core/words.js";
import { inbox, photosAt, stageOf } from "./store.js";

const isUnsure = (photo) => photo.suggestion !== null && !isSure(1 - photo.doubt);
const byDoubt = (first, second) => second.doubt - first.doubt;

function keyOf(photo) {
  if (photo.error) return "unreadable";
  if (photo.suggestion !== null) return `class ${photo.suggestion}`;
  if (photo.group !== null) return `group ${photo.group}`;
  return photo.doubt === null ? "unsorted" : "loose";
}

/** `place` comes from all of a group's photos, decided or not, so that a decision never reorders the groups. */
function headingOf(key, all, items) {
  const [{ suggestion, group }, size] = [all[0], photoCount(items.length)];
  if (key === "unreadable") return { place: [4, 0], title: "Can’t be read", note: size };
  if (key === "unsorted") return { place: [3, 0], title: "Not sorted yet", note: size };
  if (key === "loose")
    return { place: [1, 0], title: "Hard to place", mixed: true, note: `${size} in no class or group` };
  if (suggestion === null)
    return { place: [0, group], title: `Group ${group}`, tag: "New", note: `${size} · what is this?` };
  const unsure = items.filter(isUnsure).length;
  const doubt = all.reduce((most, photo) => Math.max(most, photo.doubt), 0);
  return { place: [2, -doubt], title: suggestion, note: unsure ? `${size} · ${number(unsure)} unsure` : size };
}

function toReview() {
  const groups = [...Map.groupBy(inbox.photos, keyOf)].flatMap(([key, all]) => {
    const items = all.filter((photo) => stageOf(photo) === "review").sort(byDoubt);
    return items.length ? { key, items, ...headingOf(key, all, items) } : [];
  });
  return groups.sort(({ place: first }, { place: second }) => first[0] - second[0] || first[1] - second[1]);
}

function ready() {
  const groups = [...Map.groupBy(photosAt("ready"), (photo) => photo.label)].map(([label, items]) => {
    const known = model.classes.has(label);
    const advice = !known && items.length < 5 ? " · more would help" : "";
    return { key: label, title: label, tag: known ? null : "New", note: photoCount(items.length) + advice, items };
  });
  return groups.sort((first, second) => Boolean(second.tag) - Boolean(first.tag) || byName(first.title, second.title));
}

function discarded() {
  const items = photosAt("discarded");
  return items.length ? [{ key: "discarded", title: "Discarded", note: photoCount(items.length), items }] : [];
}

export const groupsAt = (stage) => ({ review: toReview, ready, discarded })[stage]();

function detailOf(photo) {
  if (photo.error) return sentence(photo.error);
  if (photo.discarded) return "Discarded";
  if (photo.label !== null) return `To be learned as ${quote(photo.label)}`;
  if (photo.suggestion !== null) return `${isUnsure(photo) ? "Might be" : "Looks like"} ${quote(photo.suggestion)}`;
  if (photo.doubt === null) return "Not sorted yet";
  if (photo.nearest === null) return "Needs a name";
  return photo.group === null ? `Hard to place. Is it ${quote(photo.nearest)}?` : "Looks like something new";
}

export const describe = (photo) => ({
  src: photo.error ? null : thumbnailOf(photo.id),
  large: photo.error ? null : previewOf(photo.id),
  name: photo.name,
  flag: stageOf(photo) === "review" && isUnsure(photo) ? "Unsure" : null,
  detail: detailOf(photo),
});
