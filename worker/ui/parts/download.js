// Saves users' bytes as files, without ever opening them.

import { send } from "../api.js";
import { escapeHidden, h } from "../dom.js";
import { actionButton } from "./widgets.js";

const KEEP_URL_MS = 60_000;

/** @param {BlobPart} content */
export function save(path, content) {
  // The URL has the page's origin, so it gets a type that no browser displays.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: escapeHidden(path.split("/").pop()) }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_URL_MS);
}

export function decodeBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

async function fetchBlob(blob, run) {
  const path = `blobs/${encodeURIComponent(blob)}`;
  return (await send(run == null ? path : `runs/${run}/${path}`)).blob();
}

/**
 * A button that saves a file, or null if the file has no content here.
 * @param {{content?: string, content_base64?: string, blob?: string}} file
 * @param {number} [run] The run that names its blob. Without one, the blob is the key's own.
 */
export function downloadButton(path, file, run) {
  if ((file.blob ?? file.content_base64 ?? file.content) == null) return null;
  return actionButton("Download", async () => {
    if (file.blob != null) save(path, await fetchBlob(file.blob, run));
    else save(path, file.content ?? decodeBase64(file.content_base64));
  });
}
