// Saving a session as a scenario to edit.

import { sessionPath } from "../api.js";
import { download } from "../dom.js";
import { toast } from "../widgets/notices.js";

export async function saveAsScenario({ api, id }) {
  const { yaml } = await api.get(sessionPath(id, "/scenario"));
  download(`${id.replace(/[^\p{L}\p{N}_-]+/gu, "_").slice(0, 60)}.yaml`, yaml);
  toast("Saved. Change what it expects, and run it with turnlane test.");
}
