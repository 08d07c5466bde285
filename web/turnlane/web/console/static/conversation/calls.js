// Resolving a tool call whose outcome is unknown.

import { h } from "../dom.js";
import { when } from "../format.js";
import { needs } from "../roles.js";
import { action, dialog, facts, field, jsonBlock, select } from "../widgets/controls.js";
import { toast } from "../widgets/notices.js";
import { nameField, takeName } from "./staff_name.js";

const OUTCOMES = [["", "Choose…"], ["yes", "It took effect"], ["no", "It did not take effect"]];

function resolutionDialog(api, call, onResolved) {
  dialog({
    title: "Did this call take effect?",
    fields: [
      facts([
        ["Tool", h("code", call.tool)],
        ["Session", call.session_id],
        ["Scope", call.scope],
        ["Started", when(call.started_at)],
        ["Idempotency key", call.idempotency_key && h("code", call.idempotency_key)],
      ]),
      jsonBlock(call.arguments),
      h("p.quiet", call.advice),
      field("Outcome", select({ name: "happened", required: true }, OUTCOMES), "This cannot be changed. A call that did not take effect may be made again."),
      field("Note", h("input", { name: "note", maxlength: 4000, autocomplete: "off" }), "Optional. The agent may pass it on to the customer."),
      nameField("Recorded with the outcome, in place of the API key's id."),
    ],
    confirm: "Resolve",
    async submit(data) {
      const body = { happened: data.get("happened") === "yes", note: data.get("note") || null, resolved_by: takeName(data) };
      const { resolution: { by, note } } = await api.post(`/calls/${call.id}/resolution`, body);
      // The same answer from somebody else is accepted, and changes nothing.
      if (note !== body.note || (body.resolved_by && by !== body.resolved_by)) {
        throw new Error(`${by} has given the same outcome already${note ? `, with the note “${note}”` : ""}. Your note was not recorded.`);
      }
      toast("Resolved. The agent will be told.");
      onResolved();
    },
  });
}

/** `api` is in the call's scope. The call is read again, since its result may have come late. */
export function resolveButton(api, id, then, style = "small") {
  const button = action("Resolve…", async () => {
    const call = await api.get(`/calls/${id}`);
    const done = () => (button.remove(), then?.());
    if (call.status === "unknown") return resolutionDialog(api, call, done);
    const by = call.resolution ? ` It was resolved by ${call.resolution.by}.` : "";
    toast(`This call is no longer unknown. Its status is ${call.status.replace("_", " ")}.${by}`);
    done();
  }, style);
  return needs("support", button);
}
