// Receives photos and background images from the file choosers, drag and drop, and the clipboard.

import { InvalidInputError, postForm } from "./api.js";
import { getElement } from "./dom.js";
import { copyFile } from "./files.js";
import { createId } from "./utilities.js";

const BANNER_TOPIC = "background";

export function connectFileInputs(workspace, banner) {
  const backgroundSection = getElement("background-section");
  const isInBackgroundSection = (target) => target instanceof Node && backgroundSection.contains(target);
  let lastValidImage = null;

  /** Uses `file` at once, and reverts to the previous image if the server cannot decode it. */
  async function setBackgroundImage(file) {
    const image = { ...copyFile(file), id: createId(), isValidating: true };
    if (!workspace.settings.backgroundImage?.isValidating) lastValidImage = workspace.settings.backgroundImage;
    banner.setMessage(BANNER_TOPIC, []);
    workspace.changeSettings({ backgroundMode: "image", backgroundImage: image });
    const error = await postForm("upright", { file: image.content }).then(() => null, (reason) => reason);
    image.isValidating = false;
    // Any other error is transient, and the photos report it.
    if (!(error instanceof InvalidInputError)) lastValidImage = image;
    else if (workspace.settings.backgroundImage === image) {
      banner.setMessage(BANNER_TOPIC, [error.message]);
      workspace.changeSettings({ backgroundImage: lastValidImage });
    }
  }

  function receiveFiles(files, isBackground) {
    if (!isBackground) workspace.addFiles(files);
    else if (files.length > 1) banner.setMessage(BANNER_TOPIC, [`The background takes 1 image, not ${files.length}.`]);
    else if (files.length) setBackgroundImage(files[0]);
  }

  function connectChooser(inputId, buttonIds, isBackground) {
    const input = getElement(inputId);
    for (const id of buttonIds) getElement(id).onclick = () => input.click();
    input.onchange = () => {
      receiveFiles(input.files, isBackground);
      input.value = "";
    };
  }

  connectChooser("photo-input", ["add-photos", "welcome"], false);
  connectChooser("background-input", ["choose-background"], true);
  addEventListener("paste", (event) => receiveFiles(event.clipboardData.files, false));
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      event.preventDefault();
      const isBackground = isInBackgroundSection(event.target);
      backgroundSection.classList.toggle("drop-target", type === "dragover" && isBackground);
      document.body.classList.toggle("drop-target", type === "dragover" && !isBackground);
      if (type === "drop") receiveFiles(event.dataTransfer.files, isBackground);
    });
  }
}
