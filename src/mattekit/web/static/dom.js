// DOM utilities. User-supplied text is only ever assigned to `textContent` or to attributes.

export const getElement = (id) => document.getElementById(id);

/** Writes `text` only if it differs, because screen readers announce every write to a live region. */
export function setText(id, text) {
  if (getElement(id).textContent !== text) getElement(id).textContent = text;
}

const DOUBLE_CLICK_INTERVAL_MS = 500;
const DOUBLE_CLICK_DISTANCE = 10; // in CSS pixels
let previousClick = null;

/**
 * Wraps a click handler to ignore the second click of a double click, whose target may have changed.
 * `detail` alone is not enough, because not every browser counts taps.
 */
export const ignoreDoubleClick = (handler) => (event) => {
  const { detail, timeStamp, clientX, clientY } = event;
  const isRepeated =
    previousClick &&
    timeStamp - previousClick.timeStamp < DOUBLE_CLICK_INTERVAL_MS &&
    Math.hypot(clientX - previousClick.clientX, clientY - previousClick.clientY) < DOUBLE_CLICK_DISTANCE;
  previousClick = event;
  const isKeyboardClick = detail === 0;
  if (isKeyboardClick || (detail === 1 && !isRepeated)) handler();
};
