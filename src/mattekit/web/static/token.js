// The server's bearer token: prompted for on demand, and kept in `sessionStorage` until the tab closes.

import { getElement } from "./dom.js";

const STORAGE_KEY = "mattekit-token";

let token = null;
let pendingPrompt = null;
try {
  token = sessionStorage.getItem(STORAGE_KEY);
} catch {} // Storage is blocked, so the token is kept in memory only.

export function getToken() {
  return token;
}

/** Resolves to whether there is a token other than `rejectedToken`. Concurrent callers share one dialog. */
export async function promptForToken(rejectedToken) {
  if (token !== rejectedToken) return true;
  return (pendingPrompt ??= new Promise((resolve) => {
    const dialog = getElement("token-dialog");
    const input = getElement("token");
    getElement("token-error").hidden = !rejectedToken;
    dialog.returnValue = input.value = "";
    dialog.onclose = () => {
      pendingPrompt = null;
      if (dialog.returnValue) storeToken(input.value.trim());
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  }));
}

function storeToken(value) {
  token = value;
  try {
    sessionStorage.setItem(STORAGE_KEY, value);
  } catch {}
}
