// The application state. Actions change it synchronously, and results are fetched in the background.
// Both the display and the downloads derive from `getRequest`, so they cannot disagree.

import { CancelledError, InvalidInputError } from "./api.js";
import { copyFile } from "./files.js";
import { Photo } from "./photo.js";
import { haveEqualValues } from "./utilities.js";

const MATTE_KEYS = ["subject", "quality", "edits"];
const RESULT_KEYS = [...MATTE_KEYS, "background", "backgroundImage"];
const MAX_CONCURRENT_UPDATES = 2;

const matchesRequest = (outcome, request, keys) => Boolean(outcome) && haveEqualValues(outcome.request, request, keys);

export class Workspace {
  photos = []; // sorted by ID, which is the order of addition
  removedPhotos = []; // a stack, for `restoreRemovedPhoto`
  selectedPhoto = null;
  serverDefaults = { subject: "auto", quality: "balanced" };
  // A null subject or quality follows `serverDefaults`. `backgroundImage` is `{ id, name, content }`.
  settings = { subject: null, quality: null, backgroundMode: "clear", colour: "#ffffff", backgroundImage: null };
  #updatingPhotos = new Set();
  #lastActionWasRemoval = false;

  /** @param onChange Called after every change of state. */
  constructor(onChange) {
    this.onChange = onChange;
  }

  get isBusy() {
    return this.#updatingPhotos.size > 0;
  }

  get needsBackgroundImage() {
    return this.settings.backgroundMode === "image" && !this.settings.backgroundImage;
  }

  /** Returns everything that determines the result of `photo`, or of a new photo if it is null. */
  getRequest(photo) {
    const { subject, quality, backgroundMode, colour, backgroundImage } = this.settings;
    return {
      subject: photo?.subject ?? subject ?? this.serverDefaults.subject,
      quality: (photo?.isEdited ? photo.quality : quality) ?? this.serverDefaults.quality,
      edits: photo?.history.edits,
      background: { colour, blur: "blur" }[backgroundMode],
      backgroundImage: backgroundMode === "image" ? backgroundImage : null,
    };
  }

  isUpToDate(photo) {
    const request = this.getRequest(photo);
    if (!matchesRequest(photo.thumbnail, request, MATTE_KEYS)) return false;
    return photo !== this.selectedPhoto || matchesRequest(photo.view, request, RESULT_KEYS);
  }

  hasFailed(photo) {
    return matchesRequest(photo.failure, this.getRequest(photo), RESULT_KEYS);
  }

  isPending(photo) {
    return !this.isUpToDate(photo) && !this.hasFailed(photo);
  }

  addFiles(files) {
    const photos = [...files].map((file) => new Photo(copyFile(file)));
    this.insertPhotos(photos);
    if (photos.length) this.selectPhoto(photos[0]);
  }

  /** Adds `photos` to the list. The caller must then call `update`. */
  insertPhotos(photos) {
    this.photos = [...this.photos, ...photos].sort((first, second) => (first.id < second.id ? -1 : 1));
    this.removedPhotos = this.removedPhotos.filter(({ id }) => !photos.some((photo) => photo.id === id));
    this.selectedPhoto ??= this.photos[0] ?? null;
  }

  selectPhoto(photo) {
    this.selectedPhoto = photo;
    this.#lastActionWasRemoval = false;
    this.update();
  }

  /** Removes `photo` irreversibly. The caller must then call `update`. */
  deletePhoto(photo) {
    const index = this.photos.indexOf(photo);
    this.photos = this.photos.toSpliced(index, 1);
    if (photo === this.selectedPhoto) this.selectedPhoto = this.photos[index] ?? this.photos.at(-1) ?? null;
    this.#updatingPhotos.delete(photo); // A request of its that hangs must not block the other photos.
    photo.releaseResults();
  }

  /** Removes `photo` so that `restoreRemovedPhoto` can restore it. */
  removePhoto(photo) {
    photo.subject = this.getRequest(photo).subject;
    this.deletePhoto(photo);
    this.removedPhotos.push(photo);
    this.#lastActionWasRemoval = true;
    this.update();
  }

  restoreRemovedPhoto() {
    const photo = this.removedPhotos.at(-1);
    this.insertPhotos([photo]);
    this.selectPhoto(photo);
  }

  /** Deletes every photo and the background image. */
  clear() {
    for (const photo of this.photos) this.deletePhoto(photo);
    this.removedPhotos = [];
    this.changeSettings({ backgroundMode: "clear", backgroundImage: null });
  }

  changeSettings(changes) {
    this.settings = { ...this.settings, ...changes };
    this.update();
  }

  /** Sets the subject of the selected photo or, while the list is empty, the default for new photos. */
  setSubject(subject) {
    if (this.selectedPhoto) this.selectedPhoto.subject = subject;
    this.changeSettings(this.selectedPhoto ? {} : { subject });
  }

  /** Returns the unedited photos whose subject differs from that of the selected photo. */
  getPhotosWithOtherSubject() {
    const { subject } = this.getRequest(this.selectedPhoto);
    return this.photos.filter((photo) => !photo.isEdited && this.getRequest(photo).subject !== subject);
  }

  copySubjectToOtherPhotos() {
    const { subject } = this.getRequest(this.selectedPhoto);
    for (const photo of this.getPhotosWithOtherSubject()) photo.subject = subject;
    this.update();
  }

  /** Sets the quality of the selected photo and of all unedited ones. No corrected matte changes off screen. */
  setQuality(quality) {
    if (this.selectedPhoto) this.selectedPhoto.quality = quality;
    this.changeSettings({ quality });
  }

  addEdit(edit) {
    this.#changeHistory((photo) => {
      const { subject, quality } = this.getRequest(photo);
      Object.assign(photo, { subject, quality }).history.add(edit);
    });
  }

  /** Undoes the last edit of the selected photo, or the removal of a photo if that was the last action. */
  undo() {
    if (this.#lastActionWasRemoval && this.removedPhotos.length) this.restoreRemovedPhoto();
    else this.undoEdit();
  }

  undoEdit() {
    this.#changeHistory((photo) => photo.history.undo());
  }

  redoEdit() {
    this.#changeHistory((photo) => photo.history.redo());
  }

  #changeHistory(applyChange) {
    if (!this.selectedPhoto?.view) return;
    applyChange(this.selectedPhoto);
    this.#lastActionWasRemoval = false;
    this.update();
  }

  /** Retries the photos that failed for a transient reason, such as a server outage. */
  retryFailedPhotos() {
    for (const { failure } of this.photos) {
      if (failure && !(failure.error instanceof InvalidInputError)) failure.request = {};
    }
    this.update();
  }

  /** Starts fetching outdated results: the selected photo's first, then the others one at a time. */
  update() {
    for (const photo of this.photos) if (this.isUpToDate(photo)) photo.failure = null;
    const canStart = (photo) => this.isPending(photo) && !this.#updatingPhotos.has(photo);
    if (this.selectedPhoto && canStart(this.selectedPhoto) && this.#updatingPhotos.size < MAX_CONCURRENT_UPDATES) {
      this.#updatePhoto(this.selectedPhoto);
    }
    const nextPhoto = !this.isBusy && this.photos.find(canStart);
    if (nextPhoto) this.#updatePhoto(nextPhoto);
    this.onChange();
  }

  async #updatePhoto(photo) {
    const request = this.getRequest(photo);
    const { results } = photo;
    this.#updatingPhotos.add(photo);
    const outcome = await this.#fetchResults(photo, request).catch((error) => ({ error }));
    if (photo.results !== results) return; // The photo was removed in the meantime.
    this.#updatingPhotos.delete(photo);
    if (outcome.error) {
      this.#recordFailure(photo, request, outcome.error);
      this.update();
      return;
    }
    Object.assign(photo, { thumbnail: outcome.thumbnail, view: outcome.view ?? photo.view, failure: null });
    photo.history.revertMissedClicks(request.edits, outcome.missedClicks);
    // A success suggests that an outage is over.
    if (photo === this.selectedPhoto) this.retryFailedPhotos();
    else this.update();
  }

  async #fetchResults(photo, request) {
    const { results } = photo;
    const { cutout, missedClicks } = await results.getCutout(request);
    const outcome = { thumbnail: { request, cutout }, missedClicks };
    if (photo !== this.selectedPhoto) return outcome;
    return { ...outcome, view: { request, original: await results.getOriginal(), result: await results.getResult(request) } };
  }

  #recordFailure(photo, request, error) {
    if (error instanceof CancelledError) {
      for (const pendingPhoto of this.photos.filter((candidate) => this.isPending(candidate))) {
        pendingPhoto.failure = { request: this.getRequest(pendingPhoto), error };
      }
      return;
    }
    const isRepeated = error instanceof InvalidInputError && error.message === photo.failure?.error.message;
    photo.failure = { request, error, isDismissed: isRepeated && photo.failure.isDismissed };
  }
}
