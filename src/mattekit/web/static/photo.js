// The state of one photo.

import { getEditsKey } from "./edits.js";
import { EditHistory } from "./history.js";
import { ResultLoader } from "./results.js";
import { createId } from "./utilities.js";

export class Photo {
  history = new EditHistory();
  subject = null; // null follows the workspace's default
  quality = null; // used only while the photo has edits
  outputStem = null; // its name in every download, assigned at the first one
  downloadedEdits = [];

  // Set by the workspace, each with the request that produced it.
  thumbnail = null; // { request, cutout }
  view = null; // { request, original, result }
  failure = null; // { request, error, isDismissed }

  /** @param file `{ name, content }`, as `copyFile` returns it. */
  constructor({ name, content }, id = createId()) {
    Object.assign(this, { id, name, content, results: new ResultLoader(content) });
  }

  get isEdited() {
    return this.history.edits.length > 0;
  }

  get hasUndownloadedEdits() {
    return this.isEdited && getEditsKey(this.history.edits) !== getEditsKey(this.downloadedEdits);
  }

  /** Frees the cached images. They are fetched again on demand. */
  releaseResults() {
    Object.assign(this, { thumbnail: null, view: null, failure: null, results: new ResultLoader(this.content) });
  }
}
