// The client of the HTTP API. The message of every error that it throws is shown to the user.

import { getToken, promptForToken } from "./token.js";

/** The server rejected the input, so a retry would fail too. */
export class InvalidInputError extends Error {}

/** The user cancelled the requests or dismissed the token dialog, so queued requests must not start. */
export class CancelledError extends Error {}

const MAX_BUSY_ATTEMPTS = 30;
const BUSY_RETRY_DELAY_MS = 1000;

let abortController = new AbortController();

/** Rejects every request in progress with a `CancelledError`. */
export function cancelRequests() {
  abortController.abort(new CancelledError("The request was cancelled."));
  abortController = new AbortController();
}

function throwNetworkError(signal) {
  signal.throwIfAborted();
  throw new Error("The server does not respond. Is mattekit serve still running?");
}

/** Returns the `headers` and `blob` of a successful response. Retries after status 401 and 503. */
async function sendRequest(endpoint, options) {
  const { signal } = options;
  for (let attempt = 1; ; attempt++) {
    const token = getToken();
    const headers = token ? { authorization: `Bearer ${token}` } : {};
    const response = await fetch(`api/${endpoint}`, { ...options, headers }).catch(() => throwNetworkError(signal));
    const { ok, status } = response;
    if (ok) return { headers: response.headers, blob: await response.blob().catch(() => throwNetworkError(signal)) };
    if (status === 401) {
      if (await promptForToken(token)) continue;
      throw new CancelledError("The server needs its token.");
    }
    const { detail = `The server failed with status ${status}.` } = await response.json().catch(() => ({}));
    // Multipart encoding escapes the quotation marks in a file name.
    if (status === 400 || status === 413) throw new InvalidInputError(detail.replaceAll("%22", '"'));
    if (status !== 503 || attempt >= MAX_BUSY_ATTEMPTS) throw new Error(detail);
    await new Promise((resolve) => setTimeout(resolve, BUSY_RETRY_DELAY_MS));
  }
}

/** Returns the server's upload limit and defaults: `{ megabytes, subject, quality }`. */
export async function fetchServerSettings() {
  const { blob } = await sendRequest("settings", { signal: abortController.signal });
  return JSON.parse(await blob.text());
}

/**
 * Posts a multipart form.
 *
 * @param fields Values by field name. A value may be a promise or an array, and falsy values are omitted.
 * @returns `{ blob, isEmpty, warning }`: the PNG, whether it has no subject, and any warning about the photo.
 */
export async function postForm(endpoint, fields) {
  const { signal } = abortController;
  const body = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat()) if (value) body.append(name, await value);
  }
  const { blob, headers } = await sendRequest(endpoint, { method: "POST", body, signal });
  return { blob, isEmpty: headers.has("mattekit-notice"), warning: headers.get("mattekit-warning") };
}
