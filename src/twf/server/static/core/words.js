// Numbers, names and times as people read them.
const NUMBER = new Intl.NumberFormat("en");
const LIST = new Intl.ListFormat("en-GB");

export const number = NUMBER.format;
export const count = (amount, one, many = `${one}s`) => `${number(amount)} ${amount === 1 ? one : many}`;
export const photoCount = (amount) => count(amount, "photo");
export const classCount = (amount) => count(amount, "class", "classes");
export const percent = (share) => `${Math.round(share * 100)}%`;
export const isSure = (probability) => probability >= 0.8;
export const quote = (name) => `“${name}”`;
export const byName = new Intl.Collator(undefined, { numeric: true }).compare;
export const moment = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const megabytes = (bytes) => `${(bytes / 1e6).toFixed(bytes < 1e7 ? 1 : 0)} MB`;
export const sentence = (text) =>
  text.replace(/^\p{Ll}(?=\p{Ll}* )/u, (letter) => letter.toUpperCase()).replace(/(?<![.!?])$/, ".");

/** For searching: without case, accents or separators. */
export const searchable = (text) =>
  text
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .replace(/[\s_-]+/g, " ")
    .trim()
    .toLowerCase();

export function firstFew(names, most = 4) {
  const rest = names.length - most;
  return LIST.format(rest > 1 ? [...names.slice(0, most), `${number(rest)} more`] : names);
}

export function duration(seconds) {
  const whole = Math.max(1, Math.round(seconds));
  if (whole < 60) return count(whole, "second");
  return whole % 60 ? `${Math.floor(whole / 60)} min ${whole % 60} s` : count(whole / 60, "minute");
}

/** A class name as the server will spell it. */
export const tidy = (name) =>
  name
    .normalize("NFC")
    .replace(/[\u200b\ufeff]/g, "")
    .replace(/\s+/g, " ")
    .trim();
