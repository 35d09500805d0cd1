// Draws edits over the photo: strokes on a canvas, and the box and clicks in an SVG element.

import { isBox, isClick } from "./edits.js";

const STROKE_COLOURS = { keep: "#0f0", remove: "#f00", unsure: "#00f" };
const MAX_CANVAS_SIDE = 4096; // mobile browsers reject larger canvases
const MIN_LINE_WIDTH = 2; // in canvas pixels; a thinner line may leave no pixel opaque enough to count

/** Resizes `canvas` for a photo of the given size, which clears it, and draws `strokes`. */
export function drawStrokes(canvas, { width, height }, strokes) {
  const scale = Math.min(1, MAX_CANVAS_SIDE / Math.max(width, height));
  canvas.width = Math.max(1, Math.round(width * scale));
  canvas.height = Math.max(1, Math.round(height * scale));
  for (const stroke of strokes) drawStroke(canvas, width, stroke, 0);
}

/** Draws a stroke from its point at `startIndex` to its end. */
export function drawStroke(canvas, photoWidth, { tool, width, points }, startIndex) {
  const context = canvas.getContext("2d");
  const scale = canvas.width / photoWidth;
  context.setTransform(scale, 0, 0, scale, 0, 0);
  const lineWidth = Math.max(width, MIN_LINE_WIDTH / scale);
  Object.assign(context, { strokeStyle: STROKE_COLOURS[tool], lineWidth, lineCap: "round", lineJoin: "round" });
  context.beginPath();
  context.moveTo(points[startIndex][0] + 0.01, points[startIndex][1]); // A zero-length line is not drawn.
  for (const [x, y] of points.slice(startIndex)) context.lineTo(x, y);
  context.stroke();
}

/** Replaces the content of `svg` with the boxes and clicks among `edits`. */
export function drawSelection(svg, { width, height }, edits) {
  const createPath = (edit) => {
    const [[startX, startY], [x, y]] = [edit.points[0], edit.points.at(-1)];
    const path = document.createElementNS(svg.namespaceURI, "path");
    path.setAttribute("class", edit.tool);
    path.setAttribute("d", isBox(edit) ? `M${startX},${startY}H${x}V${y}H${startX}Z` : `M${x},${y}h0.01`);
    return path;
  };
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  svg.replaceChildren(...edits.filter((edit) => isBox(edit) || isClick(edit)).map(createPath));
}

/** Returns a promise of the PNG for the `marks` or `earlier_marks` field. */
export function encodeStrokes(size, strokes) {
  const canvas = document.createElement("canvas");
  drawStrokes(canvas, size, strokes);
  return new Promise((resolve) => canvas.toBlob(resolve));
}
