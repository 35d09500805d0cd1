// Downloads results. A download uses the state at the time of the click, whatever changes later.

import { CancelledError, InvalidInputError } from "./api.js";
import { formatFailures } from "./banner.js";
import { assignOutputStems } from "./naming.js";
import { createZip } from "./zip.js";

export const CUTOUTS_ARCHIVE = "cutouts.zip";
export const CORRECTED_ARCHIVE = "corrected.zip";
const OBJECT_URL_LIFETIME_MS = 60_000;

const isRetryable = (error) => !(error instanceof InvalidInputError);

function saveBlob(fileName, blob) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: fileName });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), OBJECT_URL_LIFETIME_MS);
}

export class Downloads {
  progress = new Map(); // a status line for each download in progress, by photo or archive name
  #workspace;
  #banner;

  constructor(workspace, banner) {
    this.#workspace = workspace;
    this.#banner = banner;
  }

  downloadPhoto(photo) {
    const request = this.#workspace.getRequest(photo);
    const save = async () => {
      const { blob, isEmpty } = await photo.results.getResult(request);
      this.#assignStems([photo]);
      const fileName = `${photo.outputStem}-cutout.png`;
      saveBlob(fileName, blob);
      photo.downloadedEdits = request.edits;
      return { lines: isEmpty ? [`${fileName} was downloaded, but it is empty: it has no subject.`] : [] };
    };
    return this.#runDownload(photo, photo.name, save, () => this.downloadPhoto(photo));
  }

  downloadAll() {
    const fetchFiles = async (results, request) => ({ "": await results.getResult(request) });
    return this.#downloadArchive(CUTOUTS_ARCHIVE, () => true, fetchFiles);
  }

  downloadCorrected() {
    const fetchFiles = async (results, request) => ({
      "image/": await results.getOriginal(),
      "alpha/": await results.getMatte(request),
    });
    return this.#downloadArchive(CORRECTED_ARCHIVE, (photo) => photo.isEdited, fetchFiles);
  }

  /**
   * Assigns stems over the whole list, so that a photo has the same name in every download.
   * `downloadedPhotos` may include photos that were removed since the click.
   */
  #assignStems(downloadedPhotos) {
    const validPhotos = this.#workspace.photos.filter(({ failure }) => !failure || isRetryable(failure.error));
    assignOutputStems([...new Set([...validPhotos, ...downloadedPhotos])]);
  }

  /**
   * Downloads a ZIP archive. A photo that fails is omitted and reported.
   *
   * @param includesPhoto Selects the photos.
   * @param fetchFiles Returns the images of one photo, by directory prefix.
   */
  #downloadArchive(archiveName, includesPhoto, fetchFiles) {
    const jobs = this.#workspace.photos.filter(includesPhoto).map((photo) => ({ photo, request: this.#workspace.getRequest(photo) }));
    const save = async () => {
      const [completedJobs, failures] = [[], []];
      for (const [index, { photo, request }] of jobs.entries()) {
        this.#setProgress(archiveName, `Packing ${index + 1} of ${jobs.length}: ${photo.name}…`);
        try {
          completedJobs.push({ photo, request, files: await fetchFiles(photo.results, request) });
        } catch (error) {
          if (error instanceof CancelledError) throw error;
          failures.push({ name: photo.name, error });
        }
      }
      const canRetry = failures.some(({ error }) => isRetryable(error));
      if (!completedJobs.length) return { lines: [`${archiveName} was not downloaded.`, ...formatFailures(failures)], canRetry };

      this.#assignStems(completedJobs.map(({ photo }) => photo));
      const entries = completedJobs.flatMap(({ photo, files }) =>
        Object.entries(files).map(([prefix, { blob }]) => ({ path: `${prefix}${photo.outputStem}.png`, blob })),
      );
      saveBlob(archiveName, await createZip(entries));
      for (const { photo, request } of completedJobs) photo.downloadedEdits = request.edits;

      const lines = formatFailures(failures);
      if (failures.length) lines.unshift(`${archiveName} has ${completedJobs.length} of ${jobs.length} photos. Omitted:`);
      const emptyJobs = completedJobs.filter(({ files }) => Object.values(files).some(({ isEmpty }) => isEmpty));
      if (emptyJobs.length) lines.push(`These are empty in ${archiveName}: ${emptyJobs.map(({ photo }) => photo.name).join(", ")}`);
      return { lines, canRetry };
    };
    return this.#runDownload(archiveName, archiveName, save, () => this.#downloadArchive(archiveName, includesPhoto, fetchFiles));
  }

  /** Runs `save`, which returns `{ lines, canRetry }` for the banner. `retry` starts the same download again. */
  async #runDownload(topic, displayName, save, retry) {
    this.#banner.setMessage(topic, []);
    this.#setProgress(topic, "Preparing the download…");
    this.#workspace.retryFailedPhotos();
    const { lines, canRetry } = await save().catch((error) => ({
      lines: [`${displayName} was not downloaded: ${error.message}`],
      canRetry: isRetryable(error),
    }));
    this.#banner.setMessage(topic, lines, canRetry ? retry : null);
    this.progress.delete(topic);
    this.#workspace.update();
  }

  #setProgress(topic, text) {
    this.progress.set(topic, text);
    this.#workspace.onChange();
  }
}
