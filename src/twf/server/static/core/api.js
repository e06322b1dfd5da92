// Talks to the server. Addresses are relative, so that the page works under a proxy's prefix.
import { sentence } from "./words.js";

const BUSY_TRIES = 10;

export class ApiError extends Error {
  /** A `status` of 0 means that no answer came. */
  constructor(status, message, problems = []) {
    super(message);
    Object.assign(this, { status, problems });
  }
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

function unreachable() {
  throw new ApiError(0, "Can’t reach twf. Check that it is still running.");
}

async function request(path, options, tries = BUSY_TRIES) {
  const response = await fetch(`api/${path}`, options).catch(unreachable);
  if (response.ok) return response.status === 204 ? null : response.json().catch(unreachable);
  const { detail, problems } = await response.json().catch(() => ({})); // a proxy's errors are not JSON
  if (response.status === 503 && detail && tries > 1) return pause(1000).then(() => request(path, options, tries - 1));
  throw new ApiError(
    response.status,
    sentence(detail ?? `The server answered with error ${response.status}`),
    problems,
  );
}

export const get = (path, signal) => request(path, { signal });
export const remove = (path) => request(path, { method: "DELETE" });
export const post = (path, body = {}) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

/** `fields` are the arguments of `FormData.append`. */
export function send(path, ...fields) {
  const body = new FormData();
  for (const field of fields) body.append(...field);
  return request(path, { method: "POST", body });
}

export const thumbnailOf = (photoId) => `api/inbox/${photoId}/thumbnail`;
export const previewOf = (photoId) => `api/inbox/${photoId}/preview`;
export const storedImage = (imageId) => `api/images/${imageId}`;
