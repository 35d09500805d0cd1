// The file names of downloads.

// File systems allow 255 bytes, which must also hold a counter and ".png".
const MAX_STEM_BYTES = 245;

/** Returns the stem of `fileName`, made valid on every operating system. */
function sanitiseStem(fileName) {
  const stem = fileName
    .normalize()
    .replace(/\.[^.]*$/, "")
    .replace(/[\p{C}<>:"/\\|?*]/gu, "_")
    .replace(/^[. ]+/, "")
    .replace(/^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)/i, "$1_"); // device names on Windows
  const { read: fittingLength } = new TextEncoder().encodeInto(stem, new Uint8Array(MAX_STEM_BYTES));
  return stem.slice(0, fittingLength) || "photo";
}

/** Gives each of `photos` an `outputStem` that is unique, ignoring case. A photo keeps the stem that it has. */
export function assignOutputStems(photos) {
  const usedStems = new Set();
  const reserveStem = (stem) => !usedStems.has(stem.toLowerCase()) && usedStems.add(stem.toLowerCase());
  // A restored photo's stem may have been reassigned while it was removed.
  for (const photo of photos.filter(({ outputStem }) => !(outputStem && reserveStem(outputStem)))) {
    const baseStem = sanitiseStem(photo.name);
    photo.outputStem = baseStem;
    for (let counter = 2; !reserveStem(photo.outputStem); counter++) photo.outputStem = `${baseStem}-${counter}`;
  }
}
