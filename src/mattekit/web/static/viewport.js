// The geometry of the stage: zoom, pan and the comparison divider.
// A position is `[x, y]` in CSS pixels from the stage's top left corner.

import { getElement } from "./dom.js";
import { clamp } from "./utilities.js";

const MAX_SCALE = 16; // CSS pixels per photo pixel
const PIXELATED_SCALE = 5; // above this scale, images are not interpolated
const PLACEHOLDER_SIZE = { width: 1, height: 1 };

export class Viewport {
  photoSize = PLACEHOLDER_SIZE;
  zoom = 1; // 1 fits the photo to the stage
  #centre = [0.5, 0.5]; // the point at the stage's centre, as fractions of the photo's sides
  #stage = getElement("stage");
  #slider = getElement("compare");

  constructor() {
    this.#slider.oninput = () => this.updateLayout();
    new ResizeObserver(() => this.updateLayout()).observe(this.#stage);
  }

  get stageSize() {
    return [this.#stage.clientWidth, this.#stage.clientHeight];
  }

  get stageCentre() {
    return this.stageSize.map((side) => side / 2);
  }

  /** CSS pixels per photo pixel. */
  get scale() {
    const [stageWidth, stageHeight] = this.stageSize;
    return this.zoom * Math.min(stageWidth / this.photoSize.width, stageHeight / this.photoSize.height);
  }

  get #displaySize() {
    return [this.photoSize.width * this.scale, this.photoSize.height * this.scale];
  }

  /** Fits a photo of `size` to the stage. */
  resetToPhoto(size = PLACEHOLDER_SIZE) {
    this.photoSize = size;
    this.zoom = 1;
    this.#centre = [0.5, 0.5];
  }

  getPointerPosition({ clientX, clientY }) {
    const { left, top } = this.#stage.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  /** Converts a position to pixels of the photo. */
  convertToPhotoPoint(position) {
    const { width, height } = this.photoSize;
    return [width, height].map((side, axis) => this.#centre[axis] * side + (position[axis] - this.stageCentre[axis]) / this.scale);
  }

  /** Moves the photo by `offset`, in CSS pixels. */
  panBy(offset) {
    this.#centre = this.#centre.map((fraction, axis) => fraction - offset[axis] / this.#displaySize[axis]);
    this.updateLayout();
  }

  /** Multiplies the zoom by `factor`, keeping the point at `position` fixed. A factor of 0 fits the photo. */
  zoomBy(factor, position = this.stageCentre) {
    const anchor = this.convertToPhotoPoint(position);
    this.zoom = clamp(this.zoom * factor, 1, Math.max(1, (MAX_SCALE * this.zoom) / this.scale));
    this.panBy(this.convertToPhotoPoint(position).map((value, axis) => (value - anchor[axis]) * this.scale));
  }

  moveDividerTo([x]) {
    const visibleWidth = Math.min(this.stageSize[0], this.#displaySize[0]);
    this.#slider.value = 50 + (100 * (x - this.stageCentre[0])) / visibleWidth;
    this.updateLayout();
  }

  /** Resets the divider if the original covers more than half of the result. */
  revealResult() {
    if (this.#slider.valueAsNumber > 50) this.#slider.value = this.#slider.defaultValue;
  }

  updateLayout() {
    const [stageSize, displaySize] = [this.stageSize, this.#displaySize];
    if (!stageSize[0] || !stageSize[1]) return;
    this.#centre = this.#centre.map((fraction, axis) => {
      const margin = Math.min(0.5, stageSize[axis] / displaySize[axis] / 2);
      return clamp(fraction, margin, 1 - margin);
    });
    const [x, y] = this.#centre.map((fraction, axis) => stageSize[axis] / 2 - fraction * displaySize[axis]);
    const [width, height] = displaySize;
    const split = Math.max(0, x) + (Math.min(stageSize[0], width) * this.#slider.valueAsNumber) / 100;
    for (const [name, value] of Object.entries({ x, y, width, height, split })) {
      this.#stage.style.setProperty(`--${name}`, `${value}px`);
    }
    this.#stage.classList.toggle("pixelated", this.scale > PIXELATED_SCALE);
    getElement("zoom-fit").textContent = this.photoSize === PLACEHOLDER_SIZE ? "Fit" : `${Math.round(100 * this.scale)}%`;
  }
}
