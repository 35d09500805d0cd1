// An edit is one use of a tool: `{ id, tool, points, width }`, in pixels of the upright photo.
// It is a brush stroke, a click on a part, or a box. Edits and arrays of edits are immutable.

import { clamp, createId } from "./utilities.js";

const MIN_BOX_SIDE = 8; // in pixels; a smaller drag is treated as accidental

export const isStroke = ({ tool }) => ["keep", "remove", "unsure"].includes(tool);
export const isClick = ({ tool }) => ["pick", "drop"].includes(tool);
export const isBox = ({ tool }) => tool === "box";

/** Returns a string that identifies an array of edits. */
export const getEditsKey = (edits) => edits.map(({ id }) => id).join();

/** Returns the edits that affect the result. A box supersedes all earlier boxes and clicks. */
export function getActiveEdits(edits) {
  const boxIndex = edits.findLastIndex(isBox);
  return edits.filter((edit, index) => index >= boxIndex || isStroke(edit));
}

/** Converts a finished `gesture` to an edit. Returns null if it covers none of a photo of `size`. */
export function createEdit(gesture, size) {
  const { tool, width, points } = gesture;
  const id = createId();
  if (isStroke(gesture)) return intersectsPhoto(gesture, size) ? { id, tool, width, points } : null;
  const [[startX, startY], [x, y]] = [points[0], points.at(-1)];
  if (isClick(gesture)) {
    const isInside = x >= 0 && y >= 0 && x < size.width && y < size.height;
    return isInside ? { id, tool, points: [[Math.floor(x), Math.floor(y)]] } : null;
  }
  const [left, right] = [Math.min(startX, x), Math.max(startX, x)].map((value) => clamp(Math.round(value), 0, size.width));
  const [top, bottom] = [Math.min(startY, y), Math.max(startY, y)].map((value) => clamp(Math.round(value), 0, size.height));
  return Math.min(right - left, bottom - top) < MIN_BOX_SIDE ? null : { id, tool, points: [[left, top], [right, bottom]] };
}

/** Samples each segment, which may cross the photo although both of its ends are outside. */
function intersectsPhoto(stroke, { width, height }) {
  const radius = stroke.width / 2;
  return stroke.points.some(([endX, endY], index) => {
    const [startX, startY] = stroke.points[Math.max(0, index - 1)];
    const sampleCount = Math.ceil(Math.hypot(endX - startX, endY - startY) / radius) + 1;
    for (let sample = 1; sample <= sampleCount; sample++) {
      const x = startX + ((endX - startX) * sample) / sampleCount;
      const y = startY + ((endY - startY) * sample) / sampleCount;
      if (Math.hypot(Math.max(0, -x, x - width), Math.max(0, -y, y - height)) < radius) return true;
    }
    return false;
  });
}
