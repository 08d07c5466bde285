// Stored files in a transcript. They are read with the key, and nothing that a browser could run is ever opened.

import { download, h } from "../dom.js";
import { number } from "../format.js";
import { action } from "../widgets/controls.js";

const STORED = /^file_[0-9a-f]{40}$/;
const PLAYERS = [[/^image\/(jpeg|png|gif|webp)$/, "img"], [/^audio\//, "audio"]];

/** The `file` of a content part, if Turnlane stores it. */
export const storedFile = (part) => (part?.type === "file" && STORED.test(part.file?.file_id) ? part.file : null);

const sizeOf = (bytes) => (bytes < 2 ** 20 ? `${number(Math.ceil(bytes / 1024))} KB` : `${number(+(bytes / 2 ** 20).toFixed(1))} MB`);

/** A picture or a recording is read once it is scrolled into view. */
export function drawFile(api, { id, file_id: fileId = id, filename, media_type: type, size }) {
  const name = String(filename ?? type ?? "file");
  const read = async () => (await api.open("GET", `/files/${fileId}`)).blob();
  const tag = PLAYERS.find(([pattern]) => pattern.test(type))?.[1];
  const media = tag && h(tag, tag === "img" ? { alt: name } : { controls: true, "aria-label": name });
  const element = h("figure.attachment", media,
    h("figcaption", h("span", name, size > 0 && ` · ${sizeOf(size)}`), action("Save", async () => download(name, await read()), "small")));
  if (!media) return element;
  media.addEventListener("error", () => media.remove());
  const watcher = new IntersectionObserver(async (seen) => {
    if (!seen.some(({ isIntersecting }) => isIntersecting)) return;
    watcher.disconnect();
    // If it cannot be read, Save says why.
    const blob = await read().catch(() => media.remove());
    if (!blob) return;
    media.src = URL.createObjectURL(blob);
    api.signal.addEventListener("abort", () => URL.revokeObjectURL(media.src));
  });
  watcher.observe(element);
  return element;
}
