// Mirrors the workspace in IndexedDB, restores it on load, and synchronises the photos between tabs.
//
// Object stores: `files` and `photos`, keyed by photo ID, and `settings`. Files are stored apart,
// so that an edit does not rewrite them.

import { InvalidInputError } from "./api.js";
import { Photo } from "./photo.js";
import { createId, haveEqualValues } from "./utilities.js";

const DATABASE_NAME = "mattekit";
const DATABASE_VERSION = 1;
const STORE_NAMES = ["files", "photos", "settings"];
const SETTINGS_KEY = "settings";

const wrapFile = (file) => ({ name: file.name, content: Promise.resolve(file) });
const areEqual = (record, other) => Boolean(other) && haveEqualValues(record, other, Object.keys(record));

function openDatabase() {
  return new Promise((resolve, reject) => {
    const request = indexedDB.open(DATABASE_NAME, DATABASE_VERSION);
    request.onupgradeneeded = () => STORE_NAMES.forEach((name) => request.result.createObjectStore(name));
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

/** Resolves to the input file's copy, or to undefined if it could not be read, which is reported elsewhere. */
async function getContent(file) {
  try {
    return await file?.content;
  } catch (error) {
    if (!(error instanceof InvalidInputError)) throw error;
  }
}

export class WorkspaceStorage {
  #workspace;
  #onChange;
  #database = openDatabase();
  #channel = null;
  #photoRecords = new Map(); // as last read or queued for writing, by photo ID
  #settingsRecord = null;
  #failedKeys = new Set(); // photo IDs, and SETTINGS_KEY, whose last write failed
  #writeQueue = Promise.resolve();
  #pendingWriteCount = 0;
  #isRestored = false;

  /** @param onChange Called when `isBusy` or `hasFailed` may have changed. */
  constructor(workspace, onChange) {
    this.#workspace = workspace;
    this.#onChange = onChange;
  }

  get isBusy() {
    return !this.#isRestored || this.#pendingWriteCount > 0;
  }

  /** Whether a photo or a setting could not be stored, because storage is full or blocked. */
  get hasFailed() {
    return this.#workspace.photos.length > 0 && this.#failedKeys.size > 0;
  }

  /** Loads the stored work into the workspace, and starts following the changes of other tabs. */
  async restore() {
    const workspace = this.#workspace;
    try {
      const requests = await this.#runTransaction("readonly", ({ files, photos, settings }) => [
        ...[files, photos].flatMap((store) => [store.getAllKeys(), store.getAll()]),
        settings.get(SETTINGS_KEY),
      ]);
      const [fileIds, files, photoIds, records, settings] = requests.map(({ result }) => result);
      const wasEmpty = !workspace.photos.length;
      photoIds.forEach((id, index) => this.#applyChange({ id, record: records[index], file: files[fileIds.indexOf(id)] }));
      if (settings && wasEmpty) this.#applySettings(settings);
      this.#channel = new BroadcastChannel(DATABASE_NAME);
      this.#channel.onmessage = ({ data }) => {
        this.#applyChange(data);
        this.#settingsRecord = this.#createSettingsRecord(); // An idle tab must not overwrite the settings.
        workspace.update();
      };
    } catch {} // Storage is blocked. The first write reports it.
    this.#isRestored = true;
    workspace.update();
  }

  /** Queues a write for everything that changed since the last call. */
  save() {
    if (!this.#isRestored) return;
    const removedIds = new Set(this.#photoRecords.keys());
    for (const photo of this.#workspace.photos) {
      const [record, previousRecord] = [this.#createPhotoRecord(photo), this.#photoRecords.get(photo.id)];
      removedIds.delete(photo.id);
      if (!areEqual(record, previousRecord)) this.#savePhoto(photo, record, !previousRecord);
    }
    for (const id of removedIds) this.#deletePhoto(id);

    const settingsRecord = this.#createSettingsRecord();
    if (settingsRecord ? !areEqual(settingsRecord, this.#settingsRecord) : this.#settingsRecord) this.#saveSettings(settingsRecord);
  }

  /** Returns null without photos, since settings are stored only as part of the work. */
  #createSettingsRecord() {
    const { settings, selectedPhoto } = this.#workspace;
    return selectedPhoto && { ...settings, selectedId: selectedPhoto.id };
  }

  #createPhotoRecord(photo) {
    const { subject, quality, outputStem, history } = photo;
    return { subject, quality, outputStem, edits: history.edits, undoneEdits: history.undoneEdits };
  }

  /** Applies a stored photo or another tab's change. Without `record`, the photo was deleted. */
  #applyChange({ id, record, file }) {
    let photo = this.#workspace.photos.find((candidate) => candidate.id === id);
    if (!record) {
      this.#photoRecords.delete(id);
      if (photo) this.#workspace.deletePhoto(photo);
    } else if (photo || file) {
      if (!photo) this.#workspace.insertPhotos([(photo = new Photo(wrapFile(file), id))]);
      const { edits, undoneEdits, ...fields } = record;
      Object.assign(Object.assign(photo, fields).history, { edits, undoneEdits });
      this.#photoRecords.set(id, record);
    }
  }

  #applySettings({ selectedId, backgroundImage, ...settings }) {
    const workspace = this.#workspace;
    workspace.settings = { ...settings, backgroundImage: backgroundImage && { ...wrapFile(backgroundImage), id: createId() } };
    workspace.selectedPhoto = workspace.photos.find(({ id }) => id === selectedId) ?? workspace.selectedPhoto;
    this.#settingsRecord = { ...workspace.settings, selectedId };
  }

  #savePhoto(photo, record, isNew) {
    const { id } = photo;
    this.#photoRecords.set(id, record);
    this.#queueWrite(id, async () => {
      const content = await getContent(photo);
      if (!content) return;
      const file = isNew || this.#failedKeys.has(id) ? content : undefined;
      await this.#runTransaction("readwrite", ({ files, photos }) => {
        if (file) files.put(file, id);
        photos.put(record, id);
      });
      this.#channel.postMessage({ id, record, file });
    });
  }

  #deletePhoto(id) {
    this.#photoRecords.delete(id);
    this.#queueWrite(id, async () => {
      await this.#runTransaction("readwrite", ({ files, photos }) => [files.delete(id), photos.delete(id)]);
      this.#channel.postMessage({ id });
    });
  }

  #saveSettings(record) {
    this.#settingsRecord = record;
    this.#queueWrite(SETTINGS_KEY, async () => {
      const backgroundImage = (await getContent(record?.backgroundImage)) ?? null;
      await this.#runTransaction("readwrite", ({ settings }) =>
        record ? settings.put({ ...record, backgroundImage }, SETTINGS_KEY) : settings.delete(SETTINGS_KEY),
      );
    });
  }

  #queueWrite(key, write) {
    this.#pendingWriteCount++;
    this.#writeQueue = this.#writeQueue.then(async () => {
      await write().then(() => this.#failedKeys.delete(key), () => this.#failedKeys.add(key));
      this.#pendingWriteCount--;
      this.#onChange();
    });
  }

  /** Calls `operate` with the object stores by name, and resolves to its return value after the commit. */
  async #runTransaction(mode, operate) {
    const transaction = (await this.#database).transaction(STORE_NAMES, mode);
    const value = operate(Object.fromEntries(STORE_NAMES.map((name) => [name, transaction.objectStore(name)])));
    return new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(value);
      transaction.onabort = () => reject(transaction.error);
    });
  }
}
