// Copies input files as soon as they are chosen, because a browser cannot read a file again
// after it was renamed, moved or overwritten.

import { fetchServerSettings, InvalidInputError } from "./api.js";

let maxMegabytes = Infinity; // the server's upload limit, as last fetched
let readQueue = Promise.resolve();

export function setUploadLimit(megabytes) {
  maxMegabytes = megabytes;
}

/** Returns `{ name, content }`, where `content` is a promise of a copy. Reads are serial, to bound memory. */
export function copyFile(file) {
  const content = readQueue.then(() => readFile(file));
  readQueue = content.catch(() => {});
  return { name: file.name, content };
}

async function readFile(file) {
  const isTooLarge = () => file.size > maxMegabytes * 1e6;
  // The server may have been restarted with a higher limit.
  if (isTooLarge()) await fetchServerSettings().then(({ megabytes }) => setUploadLimit(megabytes), () => {});
  if (isTooLarge()) throw new InvalidInputError(`${file.name}: is over the limit of ${maxMegabytes} MB`);
  const buffer = await file.arrayBuffer().catch(() => {
    throw new InvalidInputError(`${file.name}: cannot be read; it is a directory, or it was moved or modified`);
  });
  return new File([buffer], file.name);
}
