// The undo history of one photo.

import { isClick } from "./edits.js";

export class EditHistory {
  edits = [];
  undoneEdits = []; // the redo stack
  lastClickMissed = false; // whether the most recent action was a click that hit no part
  #unverifiedClicks = new Map(); // each new click, with the redo stack that it replaced

  add(edit) {
    if (isClick(edit)) this.#unverifiedClicks.set(edit, this.undoneEdits);
    this.#setStacks([...this.edits, edit], []);
  }

  undo() {
    if (this.edits.length) this.#setStacks(this.edits.slice(0, -1), [...this.undoneEdits, this.edits.at(-1)]);
  }

  redo() {
    if (this.undoneEdits.length) this.#setStacks([...this.edits, this.undoneEdits.at(-1)], this.undoneEdits.slice(0, -1));
  }

  /** Reverts the new clicks among `evaluatedEdits` that are in `missedClicks`, as if they had not been made. */
  revertMissedClicks(evaluatedEdits, missedClicks) {
    for (const click of evaluatedEdits.toReversed()) {
      const previousUndoneEdits = this.#unverifiedClicks.get(click);
      if (!this.#unverifiedClicks.delete(click) || !missedClicks.includes(click)) continue;
      if (this.edits.at(-1) === click && !this.undoneEdits.length) {
        this.undoneEdits = previousUndoneEdits;
        this.lastClickMissed = true;
      }
      this.edits = this.edits.filter((edit) => edit !== click);
      this.undoneEdits = this.undoneEdits.filter((edit) => edit !== click);
    }
  }

  #setStacks(edits, undoneEdits) {
    Object.assign(this, { edits, undoneEdits, lastClickMissed: false });
  }
}
