// The entry point: connects the controls to the workspace, and renders its state.

import { CancelledError, cancelRequests, fetchServerSettings, InvalidInputError } from "./api.js";
import { Banner } from "./banner.js";
import { getElement, ignoreDoubleClick, setText } from "./dom.js";
import { CORRECTED_ARCHIVE, CUTOUTS_ARCHIVE, Downloads } from "./downloads.js";
import { setUploadLimit } from "./files.js";
import { connectFileInputs } from "./inputs.js";
import { WorkspaceStorage } from "./storage.js";
import { Thumbnails } from "./thumbnails.js";
import { Viewer } from "./viewer.js";
import { Workspace } from "./workspace.js";

const TOOL_HINTS = {
  move: "Drag to move the image or the divider.",
  keep: "Paint over what is missing from the cut-out.",
  remove: "Paint over what does not belong in the cut-out.",
  unsure: "Paint over hair to have it predicted again.",
  box: "Drag a box around the subject. Everything outside it is removed.",
  pick: "Click each part to keep. The other parts are removed.",
  drop: "Click a part to remove it. People who touch are one part.",
};
const STORAGE_WARNING = "This browser's storage is full or blocked, so download your work before you leave the page.";

const controls = getElement("settings").elements;
const workspace = new Workspace(() => {
  storage.save();
  render();
});
const storage = new WorkspaceStorage(workspace, render);
const banner = new Banner(workspace);
const downloads = new Downloads(workspace, banner);
const thumbnails = new Thumbnails(workspace, confirmAndRemovePhoto);
const viewer = new Viewer((edit) => workspace.addEdit(edit));

function render() {
  const photo = workspace.selectedPhoto;
  getElement("welcome").hidden = Boolean(photo);
  getElement("viewer").hidden = !photo;
  viewer.render({
    tool: controls.tool.value,
    original: photo?.view?.original,
    result: photo && !workspace.hasFailed(photo) ? photo.view?.result : null,
    edits: photo?.history.edits,
  });
  renderNotice(photo ? getNotice(photo) : {});
  renderControls(photo);
  renderStatus(photo);
  thumbnails.render();
  banner.render();
}

function renderControls(photo) {
  const { photos, settings, needsBackgroundImage } = workspace;
  const { subject, quality } = workspace.getRequest(photo);
  controls.subject.value = subject;
  controls.quality.value = quality;
  controls.backgroundMode.value = settings.backgroundMode;
  if (controls.colour.value !== settings.colour) controls.colour.value = settings.colour;

  const otherPhotoCount = workspace.getPhotosWithOtherSubject().length;
  getElement("copy-subject").hidden = !otherPhotoCount;
  setText("copy-subject", `Apply to ${otherPhotoCount} other ${otherPhotoCount === 1 ? "photo" : "photos"}`);
  getElement("colour-row").hidden = settings.backgroundMode !== "colour";
  getElement("choose-background").hidden = settings.backgroundMode !== "image";
  setText("choose-background", settings.backgroundImage ? `Change ${settings.backgroundImage.name}` : "Choose a background image");
  setText("tool-hint", TOOL_HINTS[controls.tool.value]);

  const enabledById = {
    tools: photo?.view,
    undo: photo?.isEdited,
    redo: photo?.history.undoneEdits.length,
    "download-photo": photo?.view && !needsBackgroundImage,
    "download-all": photos.length && !needsBackgroundImage && !downloads.progress.has(CUTOUTS_ARCHIVE),
    "download-corrected": photos.some(({ isEdited }) => isEdited) && !downloads.progress.has(CORRECTED_ARCHIVE),
    "clear-storage": photos.length || workspace.removedPhotos.length,
  };
  for (const [id, isEnabled] of Object.entries(enabledById)) getElement(id).disabled = !isEnabled;
}

function renderStatus(photo) {
  const hasRequests = workspace.isBusy || downloads.progress.size > 0;
  getElement("workspace").ariaBusy = String(hasRequests || storage.isBusy);
  getElement("cancel").hidden = !hasRequests;

  const size = photo?.view?.original.size;
  const description = size ? `${photo.name}, ${size.width}×${size.height}` : (photo?.name ?? "");
  setText("status", [...downloads.progress.values()].at(-1) ?? description);
  const pendingCount = workspace.photos.filter((candidate) => workspace.isPending(candidate)).length;
  setText("pending-count", pendingCount && !downloads.progress.size ? `${pendingCount} to process` : "");

  const removedPhoto = workspace.removedPhotos.at(-1);
  getElement("restore-photo").hidden = !removedPhoto;
  setText("restore-photo", removedPhoto ? `Restore ${removedPhoto.name}` : "");
  const photoWarning = photo?.view?.result.warning;
  setText("warning", [photoWarning && `${photoWarning}.`, storage.hasFailed && STORAGE_WARNING].filter(Boolean).join(" "));
}

function renderNotice({ text = "", buttonLabel = "", onClick }) {
  getElement("notice").hidden = !text;
  setText("notice-text", text);
  setText("notice-button", buttonLabel);
  Object.assign(getElement("notice-button"), { hidden: !buttonLabel, onclick: onClick ? ignoreDoubleClick(onClick) : null });
}

/** Returns `{ text, buttonLabel, onClick }`: why the stage does not show a finished result, and the remedy. */
function getNotice(photo) {
  if (workspace.hasFailed(photo)) {
    const { error } = photo.failure;
    if (!(error instanceof InvalidInputError)) {
      const text = error instanceof CancelledError ? error.message : "The result could not be computed.";
      return { text, buttonLabel: "Try again", onClick: () => banner.retryAll() };
    }
    if (photo.view) return { text: error.message };
    return { text: error.message, buttonLabel: "Remove it", onClick: () => confirmAndRemovePhoto(photo) };
  }
  if (!workspace.isUpToDate(photo)) return { text: photo.view ? "Updating…" : `Cutting out ${photo.name}…` };
  if (photo.history.lastClickMissed) return { text: "The click hit no part of the cut-out, so nothing changed." };
  if (workspace.needsBackgroundImage) {
    return { text: "No background image is chosen yet.", buttonLabel: "Choose one", onClick: () => getElement("background-input").click() };
  }
  if (!photo.view.result.isEmpty) return {};
  if (photo.isEdited) return { text: "The result is empty." };
  if (workspace.getRequest(photo).subject !== "people") return { text: "No subject was found. Paint over it with the Keep brush." };
  const text = "Nobody was found. For an animal or an object, set Subject to Any subject.";
  return { text, buttonLabel: "Switch", onClick: () => workspace.setSubject("any") };
}

function confirmAndRemovePhoto(photo) {
  if (photo.hasUndownloadedEdits && !confirm(`Remove ${photo.name}? Its corrections are not downloaded yet.`)) return;
  workspace.removePhoto(photo);
}

function confirmAndClearStorage() {
  if (!confirm("Delete all photos and corrections from this browser? This cannot be undone.")) return;
  workspace.clear();
  banner.dismissAll();
}

function handleControlInput({ target: { name, value } }) {
  if (name === "subject") workspace.setSubject(value);
  else if (name === "quality") workspace.setQuality(value);
  else if (name === "backgroundMode" || name === "colour") workspace.changeSettings({ [name]: value });
  else render();
}

/** Ctrl+Z undoes, and Ctrl+Shift+Z or Ctrl+Y redoes. Cmd may replace Ctrl. */
function handleHistoryShortcut(event) {
  if (!(event.ctrlKey || event.metaKey) || event.altKey || getElement("token-dialog").open) return;
  // On a non-Latin keyboard layout, use the physical key.
  const letter = (/^[ -~]$/.test(event.key) ? event.key : event.code.replace("Key", "")).toLowerCase();
  if (letter !== "z" && letter !== "y") return;
  event.preventDefault();
  if (viewer.cancelGesture()) return;
  if (letter === "y" || event.shiftKey) workspace.redoEdit();
  else workspace.undo();
}

connectFileInputs(workspace, banner);
getElement("settings").oninput = handleControlInput;
getElement("settings").onsubmit = (event) => event.preventDefault();
getElement("copy-subject").onclick = () => workspace.copySubjectToOtherPhotos();
getElement("undo").onclick = () => workspace.undoEdit();
getElement("redo").onclick = () => workspace.redoEdit();
getElement("cancel").onclick = cancelRequests;
getElement("restore-photo").onclick = () => workspace.restoreRemovedPhoto();
getElement("clear-storage").onclick = confirmAndClearStorage;
getElement("download-photo").onclick = () => downloads.downloadPhoto(workspace.selectedPhoto);
getElement("download-all").onclick = () => downloads.downloadAll();
getElement("download-corrected").onclick = () => downloads.downloadCorrected();
addEventListener("keydown", handleHistoryShortcut);
addEventListener("beforeunload", (event) => {
  if (workspace.photos.length && (storage.isBusy || storage.hasFailed)) event.preventDefault();
});

render();
storage.restore();
fetchServerSettings().then(
  ({ megabytes, subject, quality }) => {
    setUploadLimit(megabytes);
    workspace.serverDefaults = { subject, quality };
    workspace.update();
  },
  () => {}, // The first photo reports an outage.
);
