// The stage: displays the selected photo, and turns pointer and keyboard input into navigation and edits.

import { getElement } from "./dom.js";
import { createEdit, getActiveEdits, isStroke } from "./edits.js";
import { drawSelection, drawStroke, drawStrokes } from "./overlay.js";
import { clamp } from "./utilities.js";
import { Viewport } from "./viewport.js";

const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOM_STEP = 1.5;
const ZOOM_FACTORS_BY_KEY = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP, 0: 0 };
const ORIGINAL_IMAGE_IDS = ["original-image", "faded-image"];
const RESULT_IMAGE_IDS = ["result-image"];

/** Displays `image.blob` in the `img` elements with `ids`, or clears them if `image` is null. */
function setImageSource(ids, image) {
  const elements = ids.map(getElement);
  URL.revokeObjectURL(elements[0].src);
  const url = image && URL.createObjectURL(image.blob);
  for (const element of elements) {
    if (url) element.src = url;
    else element.removeAttribute("src");
  }
}

export class Viewer {
  #stage = getElement("stage");
  #viewport = new Viewport();
  #onEdit;
  #original = null;
  #result = null;
  #edits = [];
  #tool = "move";
  #gesture = null; // the edit in progress: { tool, width, points }
  #pointerPositions = new Map(); // of the pressed pointers, by pointer ID
  #cursorPosition = null;
  #isDraggingDivider = false;

  /** @param onEdit Called with each new edit. */
  constructor(onEdit) {
    this.#onEdit = onEdit;
    const viewport = this.#viewport;
    const addListener = (type, listener) => this.#stage.addEventListener(type, listener, { passive: false });
    addListener("pointerdown", (event) => this.#handlePointerDown(event));
    addListener("pointermove", (event) => this.#handlePointerMove(event));
    addListener("pointerup", (event) => this.#handlePointerUp(event));
    addListener("pointercancel", (event) => this.#handlePointerUp(event));
    addListener("pointerleave", () => (getElement("cursor").hidden = true));
    addListener("keydown", (event) => this.#handleKeyDown(event));
    addListener("blur", () => this.#finishGesture());
    addListener("dblclick", (event) => {
      if (!this.#isEditing) viewport.zoomBy(viewport.zoom > 1 ? 0 : 4, viewport.getPointerPosition(event));
    });
    addListener("wheel", (event) => {
      event.preventDefault();
      viewport.zoomBy(Math.exp(-clamp(event.deltaY, -120, 120) / 400), viewport.getPointerPosition(event));
    });
    getElement("zoom-in").onclick = () => viewport.zoomBy(ZOOM_STEP);
    getElement("zoom-out").onclick = () => viewport.zoomBy(1 / ZOOM_STEP);
    getElement("zoom-fit").onclick = () => viewport.zoomBy(0);
  }

  /** Without `original` the stage is blank, and without `result` it displays only the original. */
  render({ tool, original = null, result = null, edits = [] }) {
    const isNewPhoto = original !== this.#original;
    if (isNewPhoto) {
      // A browser displays the previous image until the next has loaded, so clear the elements first.
      setImageSource(ORIGINAL_IMAGE_IDS, null);
      setImageSource(RESULT_IMAGE_IDS, null);
      setImageSource(ORIGINAL_IMAGE_IDS, original);
      this.#viewport.resetToPhoto(original?.size);
      this.#result = this.#gesture = null;
    }
    if (result !== this.#result) {
      setImageSource(RESULT_IMAGE_IDS, result);
      this.#viewport.revealResult();
    }
    const needsRedraw = isNewPhoto || (original && edits !== this.#edits);
    [this.#tool, this.#original, this.#result, this.#edits] = [tool, original, result, edits];
    if (needsRedraw) this.#drawOverlay();
    this.#stage.classList.toggle("editing", this.#isEditing);
    this.#stage.classList.toggle("blank", !original);
    this.#stage.classList.toggle("no-result", !result);
    getElement("compare").disabled = !result || this.#isEditing;
    for (const id of ["zoom-in", "zoom-out", "zoom-fit"]) getElement(id).disabled = !original;
    this.#viewport.updateLayout();
  }

  /** Discards the edit in progress. Returns whether there was one. */
  cancelGesture() {
    if (!this.#gesture) return false;
    this.#gesture = null;
    this.#drawOverlay();
    return true;
  }

  get #isEditing() {
    return this.#tool !== "move";
  }

  /** Strokes before the last click or box are not drawn, because their part may have been removed since. */
  #drawOverlay() {
    const strokes = this.#edits.slice(this.#edits.findLastIndex((edit) => !isStroke(edit)) + 1);
    if (this.#gesture && isStroke(this.#gesture)) strokes.push(this.#gesture);
    drawStrokes(getElement("stroke-overlay"), this.#viewport.photoSize, strokes);
    this.#drawSelection();
  }

  #drawSelection() {
    const edits = this.#gesture ? [...this.#edits, this.#gesture] : this.#edits;
    drawSelection(getElement("selection-overlay"), this.#viewport.photoSize, getActiveEdits(edits));
  }

  #moveCursor(position) {
    this.#cursorPosition = position;
    const diameter = isStroke({ tool: this.#tool }) ? getElement("brush-size").value : 8;
    const [left, top, width] = [...position, diameter].map((value) => `${value}px`);
    Object.assign(getElement("cursor").style, { left, top, width });
    getElement("cursor").hidden = !this.#isEditing;
    if (!this.#gesture) return;
    const pointCount = this.#gesture.points.push(this.#viewport.convertToPhotoPoint(position));
    if (!isStroke(this.#gesture)) this.#drawSelection();
    else drawStroke(getElement("stroke-overlay"), this.#viewport.photoSize.width, this.#gesture, Math.max(0, pointCount - 2));
  }

  #startGesture(position) {
    this.#finishGesture();
    if (!this.#original) return;
    this.#gesture = { tool: this.#tool, width: getElement("brush-size").value / this.#viewport.scale, points: [] };
    this.#moveCursor(position);
  }

  #finishGesture() {
    if (!this.#gesture) return;
    const edit = createEdit(this.#gesture, this.#viewport.photoSize);
    this.#gesture = null;
    if (edit) this.#onEdit(edit);
    else this.#drawOverlay();
  }

  #handlePointerDown(event) {
    if (event.button === 2) return;
    const position = this.#viewport.getPointerPosition(event);
    this.#stage.setPointerCapture(event.pointerId);
    this.#pointerPositions.set(event.pointerId, position);
    this.#isDraggingDivider = event.target === getElement("divider");
    if (this.#pointerPositions.size > 1) this.cancelGesture(); // The first pointer was the start of a pinch.
    else if (this.#isEditing && event.button === 0) this.#startGesture(position);
  }

  #handlePointerMove(event) {
    const viewport = this.#viewport;
    const position = viewport.getPointerPosition(event);
    const previousPosition = this.#pointerPositions.get(event.pointerId);
    this.#moveCursor(position);
    if (!previousPosition) return;
    this.#pointerPositions.set(event.pointerId, position);
    const otherPosition = [...this.#pointerPositions.values()].find((candidate) => candidate !== position);
    const offset = position.map((value, axis) => value - previousPosition[axis]);
    if (otherPosition) {
      const getPinchDistance = ([x, y]) => Math.hypot(x - otherPosition[0], y - otherPosition[1]) + 1;
      const midpoint = position.map((value, axis) => (value + otherPosition[axis]) / 2);
      viewport.zoomBy(getPinchDistance(position) / getPinchDistance(previousPosition), midpoint);
      viewport.panBy(offset.map((value) => value / 2));
    } else if (this.#isDraggingDivider) viewport.moveDividerTo(position);
    else if (!this.#gesture) viewport.panBy(offset);
  }

  #handlePointerUp(event) {
    this.#pointerPositions.delete(event.pointerId);
    this.#finishGesture();
  }

  #handleKeyDown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const viewport = this.#viewport;
    const direction = ARROW_DIRECTIONS[event.key];
    const zoomFactor = ZOOM_FACTORS_BY_KEY[event.key];
    const cursorPosition = this.#cursorPosition ?? viewport.stageCentre;
    if (zoomFactor !== undefined) viewport.zoomBy(zoomFactor, this.#isEditing ? cursorPosition : undefined);
    else if (direction && this.#isEditing) {
      const target = cursorPosition.map((value, axis) => value + direction[axis] * (event.shiftKey ? 40 : 8));
      const position = target.map((value, axis) => clamp(value, 0, viewport.stageSize[axis]));
      viewport.panBy(position.map((value, axis) => value - target[axis]));
      this.#moveCursor(position);
    } else if (direction) viewport.panBy(direction.map((value) => -40 * value));
    else if (event.key === "Escape") this.cancelGesture();
    else if (event.key !== " " || !this.#isEditing) return;
    else if (!event.repeat && this.#gesture) this.#finishGesture();
    else if (!event.repeat) this.#startGesture(cursorPosition);
    event.preventDefault();
  }
}
