// Fetches and caches the results of one photo.
//
// A request holds everything that determines a result: { subject, quality, edits, background, backgroundImage }.
// Its edits are grouped into steps, and each step is applied to the matte of the step before it.
// A step is an array of edits: one stroke, one box, one Drop click, or Pick clicks that apply together.

import { InvalidInputError, postForm } from "./api.js";
import { getActiveEdits, getEditsKey, isBox, isClick, isStroke } from "./edits.js";
import { encodeStrokes } from "./overlay.js";
import { createId, PromiseCache } from "./utilities.js";

const MAX_CACHED_MATTES = 64; // An undo beyond them applies all steps again.

const isPickStep = ([edit]) => edit.tool === "pick";
const formatPoint = ({ tool, points: [[x, y]] }) => (tool === "drop" ? `${x},${y},drop` : `${x},${y}`);
const formatBox = ({ points: [[left, top], [right, bottom]] }) => [left, top, right - left, bottom - top].join();

/** Resolves to whether the server accepted a request. It rejects a Pick point that is on no part. */
async function isAccepted(response) {
  try {
    return Boolean(await response);
  } catch (error) {
    if (error instanceof InvalidInputError) return false;
    throw error;
  }
}

export class ResultLoader {
  #content;
  #originals = new PromiseCache();
  #predictions = new PromiseCache(4);
  #mattes = new PromiseCache(MAX_CACHED_MATTES);
  #stepsByClick = new PromiseCache();
  #cutouts = new PromiseCache(3);
  #composites = new PromiseCache(1);

  /** @param content A promise of the photo's file. */
  constructor(content) {
    this.#content = content;
  }

  /** Returns `{ blob, size }`: the upright photo as a PNG, which every browser can display. */
  getOriginal() {
    return this.#originals.getOrCompute("", async () => {
      const { blob } = await this.#post("upright");
      const header = new DataView(await blob.slice(16, 24).arrayBuffer());
      return { blob, size: { width: header.getUint32(0), height: header.getUint32(4) } };
    });
  }

  /** Returns `{ cutout, missedClicks }`: the transparent result, and the clicks that hit no part and were skipped. */
  async getCutout({ subject, quality, edits }) {
    const activeEdits = getActiveEdits(edits);
    const prediction = await this.#getPrediction(subject, quality, activeEdits.find(isBox));
    const missedClicks = [];
    let steps = [];
    let recentPicks = []; // the Pick clicks since another tool was last used
    for (const [index, edit] of activeEdits.entries()) {
      let nextSteps = [...steps, [edit]];
      if (isBox(edit) && !steps.length) continue; // The prediction is already empty outside the box.
      if (isClick(edit)) {
        const key = `${prediction.id} ${getEditsKey(activeEdits.slice(0, index + 1))}`;
        nextSteps = await this.#stepsByClick.getOrCompute(key, () => this.#addClick(prediction, steps, recentPicks, edit));
      }
      if (nextSteps) {
        steps = nextSteps;
        recentPicks = edit.tool === "pick" ? [...recentPicks, edit] : [];
      } else missedClicks.push(edit);
    }
    if (!steps.length) return { cutout: prediction, missedClicks };
    const matte = await this.#applySteps(prediction, steps);
    const cutout = await this.#cutouts.getOrCompute(matte.id, () => this.#post("edit", { cutout: matte.blob }));
    return { cutout, missedClicks };
  }

  /** Returns the cut-out on the background of `request`. */
  async getResult(request) {
    const { cutout } = await this.getCutout(request);
    const { background, backgroundImage } = request;
    if (!background && !backgroundImage) return cutout;
    return this.#composites.getOrCompute(`${cutout.id} ${background} ${backgroundImage?.id}`, () =>
      this.#post("edit", { cutout: cutout.blob, background, backdrop: backgroundImage?.content }),
    );
  }

  async getMatte(request) {
    const { cutout } = await this.getCutout(request);
    return this.#postMatte(cutout.blob);
  }

  #getPrediction(subject, quality, box) {
    return this.#predictions.getOrCompute(`${subject} ${quality} ${box?.id}`, () =>
      this.#post("remove", { subject, quality, box: box && formatBox(box) }),
    );
  }

  /** Returns `steps` with `click` added, or null if the click hits no part. */
  async #addClick(prediction, steps, recentPicks, click) {
    const hitsPartAfter = async (earlierSteps) => {
      const { blob } = await this.#applySteps(prediction, earlierSteps);
      return isAccepted(this.#postMatte(blob, { point: click.points[0].join() }));
    };
    const validateSteps = async (candidate) => ((await isAccepted(this.#applySteps(prediction, candidate))) ? candidate : null);

    if (click.tool === "drop") return (await hitsPartAfter(steps)) ? [...steps, [click]] : null;
    const extendsLastStep = steps.at(-1)?.includes(recentPicks[0]);
    const candidate = extendsLastStep ? steps.with(-1, [...steps.at(-1), click]) : [...steps, [...recentPicks, click]];
    if (await validateSteps(candidate)) return candidate;

    // A part that an earlier click removed is restored: its Drop step is deleted, and later Pick steps keep it.
    for (let index = steps.length - 1; index >= 0; index--) {
      if (!isClick(steps[index][0]) || !(await hitsPartAfter(steps.slice(0, index)))) continue;
      const laterSteps = steps.slice(isPickStep(steps[index]) ? index : index + 1);
      return validateSteps([...steps.slice(0, index), ...laterSteps.map((step) => (isPickStep(step) ? [...step, click] : step))]);
    }
    return null;
  }

  /** Returns the greyscale matte after `steps`, or `prediction` if there are none. */
  async #applySteps(prediction, steps) {
    if (!steps.length) return prediction;
    return this.#mattes.getOrCompute([prediction.id, ...steps.map(getEditsKey)].join(" "), async () => {
      const earlierSteps = steps.slice(0, -1);
      const { blob } = await this.#applySteps(prediction, earlierSteps);
      return this.#postMatte(blob, await this.#getStepFields(steps.at(-1), earlierSteps));
    });
  }

  async #getStepFields(step, earlierSteps) {
    if (isClick(step[0])) return { point: step.map(formatPoint) };
    if (isBox(step[0])) return { box: formatBox(step[0]) };
    const { size } = await this.getOriginal();
    const earlierStrokes = earlierSteps.flat().filter(isStroke);
    return { marks: encodeStrokes(size, step), earlier_marks: earlierStrokes.length && encodeStrokes(size, earlierStrokes) };
  }

  #postMatte(cutout, fields = {}) {
    return this.#post("edit", { cutout, only_mask: true, ...fields });
  }

  /** Returns the response of `postForm`, with an `id` for cache keys. */
  async #post(endpoint, fields = {}) {
    return { ...(await postForm(endpoint, { file: this.#content, ...fields })), id: createId() };
  }
}
