// The file part of the replay form: picking a file, seeing how it reads, and starting its replay.

import { fill, h } from "../dom.js";
import { checkbox, field } from "../widgets/controls.js";
import { loading, toast } from "../widgets/notices.js";
import { filePreview } from "./replay_preview.js";

const MAX_FILE_BYTES = 20 * 1024 * 1024;
const LABELS = {
  ...Object.fromEntries(["id", "messages", "role", "content", "order"].map((name) => [`${name}_field`, `Field with the ${name}`])),
  ignore_field: "Fields to leave out",
  encoding: "Encoding",
  roles: "Roles",
  skip_bad: "Skip records that cannot be read",
};
const EXAMPLES = { ignore_field: "Names, with commas between", encoding: "utf-8", roles: "shopper=user,clerk=assistant" };

/** The server names a field as `id_field`. Text in quotes is the file's own. */
const labelled = (text) => text.replace(/"(?:\\.|[^"\\\n])*"|`(\w+)`/g, (all, name) => (Object.hasOwn(LABELS, name) ? `“${LABELS[name]}”` : all));
const stopped = () => new DOMException("The form has said why, or is closed.", "AbortError");

export function replayUpload(api) {
  const picker = h("input", { type: "file", name: "file", required: true, onchange: () => show(true), oncancel: () => show(true) });
  const settings = h("details", { onchange: () => show() }, h("summary", "How to read the file"), h("div.pairs",
    Object.entries(LABELS).map(([name, label]) => (name === "skip_bad"
      ? checkbox(label, name)
      : field(label, h("input", { name, placeholder: EXAMPLES[name] ?? "A name, or a path such as a.b" }))))));
  const result = h("div.file-preview", { "aria-live": "polite" });
  const isOpen = () => picker.closest("dialog").open;
  // The latest preview: what it was asked with, its promise, and whether it is on the screen.
  let latest;

  /** Read here, since `fetch` reports a file that has changed on disk as a network failure. */
  async function picked() {
    const [file] = picker.files;
    // A server that refuses a large body hangs up, which would look like one too.
    if (file.size > MAX_FILE_BYTES) throw new Error("This file is over 20 MiB. Compress it, or use `turnlane replay`, which takes larger ones.");
    try {
      return new File([await file.arrayBuffer()], file.name);
    } catch {
      picker.value = "";
      throw new Error(`${file.name} has changed or moved since it was picked. Pick it again.`);
    }
  }

  function refuse(error) {
    const text = labelled(error.message);
    if (text !== error.message) settings.open = true;
    latest = null;
    fill(result, h("p.notice.bad", { role: "alert" }, text));
    result.scrollIntoView({ block: "nearest" });
  }

  function show(isNewFile) {
    if (!picker.files.length) return void (latest = null, fill(result));
    const data = new FormData();
    for (const [name, value] of new FormData(picker.form)) if (name in LABELS) data.set(name, value);
    const asked = JSON.stringify([...data]);
    if (!isNewFile && latest?.asked === asked) return latest;
    const preview = { asked };
    // What is there stays until the answer comes, or a button would move from under a click.
    if (isNewFile || !result.firstChild) fill(result, loading());
    preview.read = picked().then((file) => (data.set("file", file), api.post("/replays/preview", data))).then(
      (read) => {
        if (latest === preview) fill(result, filePreview(read, labelled));
        preview.shown = true;
        return read;
      },
      (error) => void (latest === preview && refuse(error)));
    return (latest = preview);
  }

  async function start(data) {
    const preview = show();
    const seen = preview.shown;
    const read = await preview.read;
    if (!read || latest !== preview || !isOpen()) throw stopped();
    if (!seen && (read.skipped || Object.keys(read.notes).length)) {
      throw new Error("Some of the file is left out or changed, as shown above. Start again to go on with that.");
    }
    data.set("file", await picked().catch((error) => Promise.reject((refuse(error), stopped()))));
    // An upload cannot be called back once it has arrived. So it makes a draft, and Cancel erases that.
    data.set("start", "false");
    const { id } = await api.post("/replays/upload", data);
    let started = false;
    try {
      if (isOpen()) started = Boolean(await api.post(`/replays/${id}/start`)) && isOpen();
    } finally {
      if (!started) await api.send("DELETE", `/replays/${id}`).catch(() => toast("The replay could not be erased. It is in the list.", "bad"));
    }
    if (!started) throw stopped();
    return { id };
  }

  const help = "JSON, JSONL, CSV, .xlsx or Parquet, or a .zip or .gz of them, up to 20 MiB.";
  return { fields: [field("Conversation file", picker, help), settings, result], start };
}
