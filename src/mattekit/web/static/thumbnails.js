// The list of thumbnails.

import { getElement, ignoreDoubleClick } from "./dom.js";

const THUMBNAIL_SIDE = 160; // the longer side, in pixels
const SCROLL_MARGIN = 8; // in CSS pixels

export class Thumbnails {
  #list = getElement("photos");
  #tiles = new Map(); // by photo
  #workspace;
  #onRemove;

  /** @param onRemove Called with the photo that the user asks to remove. */
  constructor(workspace, onRemove) {
    this.#workspace = workspace;
    this.#onRemove = onRemove;
  }

  render() {
    const { photos, selectedPhoto } = this.#workspace;
    for (const [photo, { item }] of this.#tiles) {
      if (photos.includes(photo)) continue;
      const hadFocus = item.contains(document.activeElement);
      item.remove();
      this.#tiles.delete(photo);
      if (hadFocus) (this.#tiles.get(selectedPhoto)?.button ?? getElement("add-photos")).focus();
    }
    for (const [index, photo] of photos.entries()) {
      const tile = this.#tiles.get(photo) ?? this.#insertTile(photo, index);
      const isSelected = photo === selectedPhoto;
      const cutout = photo.thumbnail?.cutout;
      if (isSelected && tile.button.ariaCurrent !== "true") this.#scrollToItem(tile.item);
      tile.button.ariaCurrent = String(isSelected);
      const state = this.#getState(photo);
      tile.item.dataset.state = state;
      tile.badge.textContent = { failed: "Failed", pending: "…", ready: cutout?.isEmpty ? "Empty" : "" }[state];
      if (cutout && cutout !== tile.cutout) this.#drawCutout(tile, cutout);
    }
  }

  #getState(photo) {
    if (this.#workspace.hasFailed(photo)) return "failed";
    return this.#workspace.isUpToDate(photo) ? "ready" : "pending";
  }

  #insertTile(photo, index) {
    const item = getElement("thumbnail-template").content.firstElementChild.cloneNode(true);
    const [button, removeButton] = item.querySelectorAll("button");
    item.querySelector("span").textContent = button.title = photo.name;
    removeButton.ariaLabel = removeButton.title = `Remove ${photo.name} from the list`;
    button.onclick = () => this.#workspace.selectPhoto(photo);
    button.onkeydown = ({ key, repeat }) => {
      if (key === "Delete" && !repeat) this.#onRemove(photo);
    };
    removeButton.onclick = ignoreDoubleClick(() => this.#onRemove(photo));
    this.#list.insertBefore(item, this.#list.children[index] ?? null);
    const tile = { item, button, badge: item.querySelector(".badge"), canvas: item.querySelector("canvas") };
    this.#tiles.set(photo, tile);
    return tile;
  }

  /** Scrolls only the list. `scrollIntoView` would scroll the page too. */
  #scrollToItem({ offsetLeft, offsetWidth }) {
    const minimum = offsetLeft + offsetWidth + SCROLL_MARGIN - this.#list.clientWidth;
    this.#list.scrollLeft = Math.min(offsetLeft - SCROLL_MARGIN, Math.max(this.#list.scrollLeft, minimum));
  }

  async #drawCutout(tile, cutout) {
    tile.cutout = cutout;
    const bitmap = await createImageBitmap(cutout.blob).catch(() => null); // null if too large for the browser
    if (bitmap && tile.cutout === cutout) {
      const scale = THUMBNAIL_SIDE / Math.max(bitmap.width, bitmap.height);
      const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
      const context = Object.assign(tile.canvas, { width, height }).getContext("2d");
      context.imageSmoothingQuality = "high";
      context.drawImage(bitmap, 0, 0, width, height);
    }
    bitmap?.close();
  }
}
