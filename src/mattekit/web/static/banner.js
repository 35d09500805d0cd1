// The error banner. A message stays until its cause is resolved or the user dismisses it.

import { InvalidInputError } from "./api.js";
import { getElement, setText } from "./dom.js";

/** Formats `{ name, error }` objects as lines of text. Files with the same error share a line. */
export function formatFailures(failures) {
  return [...Map.groupBy(failures, ({ error }) => error.message)].map(([message, group]) => {
    const names = group.map(({ name }) => name);
    return message.startsWith(`${names[0]}: `) ? message : `${names.join(", ")}: ${message}`;
  });
}

export class Banner {
  #workspace;
  #messages = new Map(); // `{ lines, retry }` by topic, for everything but the failures of photos

  constructor(workspace) {
    this.#workspace = workspace;
    getElement("retry").onclick = () => this.retryAll();
    getElement("dismiss").onclick = () => this.dismissAll();
  }

  /** Replaces the message of `topic`. The Retry button calls `retry`, if there is one. */
  setMessage(topic, lines, retry = null) {
    this.#messages.set(topic, { lines, retry });
    this.render();
  }

  /** Retries the failed photos and the failed downloads. */
  retryAll() {
    this.#workspace.retryFailedPhotos();
    for (const { retry } of [...this.#messages.values()]) retry?.();
  }

  dismissAll() {
    this.#messages.clear();
    for (const { failure } of this.#workspace.photos) if (failure) failure.isDismissed = true;
    this.render();
  }

  render() {
    const messages = [...this.#messages.values()];
    const failures = this.#workspace.photos
      .filter(({ failure }) => failure && !failure.isDismissed)
      .map(({ name, failure }) => ({ name, error: failure.error }));
    const text = [...new Set([...messages.flatMap(({ lines }) => lines), ...formatFailures(failures)])].join("\n");
    setText("error", text);
    getElement("banner").hidden = !text;
    const canRetry = messages.some(({ retry }) => retry) || failures.some(({ error }) => !(error instanceof InvalidInputError));
    getElement("retry").hidden = !canRetry;
  }
}
