// The name that a person gives with a decision. The browser keeps it for their next one.

import { h } from "../dom.js";
import { field } from "../widgets/controls.js";

const NAME = "turnlane.decider";

export const nameField = (help) =>
  field("Your name", h("input", { name: "name", maxlength: 256, value: localStorage.getItem(NAME) }), help);

export function takeName(data) {
  localStorage.setItem(NAME, data.get("name"));
  return data.get("name") || null;
}
