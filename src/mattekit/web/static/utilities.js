// General-purpose functions.

export const clamp = (value, minimum, maximum) => Math.min(maximum, Math.max(minimum, value));

export const haveEqualValues = (first, second, keys) => keys.every((key) => first[key] === second[key]);

let lastTimestamp = 0;

/** Returns an ID that is unique across tabs and sorts by creation time. `crypto.randomUUID` needs HTTPS. */
export function createId() {
  lastTimestamp = Math.max(Date.now(), lastTimestamp + 1);
  return `${lastTimestamp}-${Math.random().toString(36).slice(2, 8)}`;
}

/** A least-recently-used cache of promises. Rejected promises are evicted. */
export class PromiseCache {
  #promises = new Map();
  #capacity;

  constructor(capacity = Infinity) {
    this.#capacity = capacity;
  }

  /** Returns the promise cached under `key`, calling `compute` if there is none. */
  getOrCompute(key, compute) {
    const promise = this.#promises.get(key) ?? compute();
    this.#promises.delete(key);
    this.#promises.set(key, promise);
    if (this.#promises.size > this.#capacity) this.#promises.delete(this.#promises.keys().next().value);
    promise.catch(() => this.#promises.get(key) === promise && this.#promises.delete(key));
    return promise;
  }
}
