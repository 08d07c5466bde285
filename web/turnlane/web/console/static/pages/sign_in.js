// Asks for an API key.

import { h } from "../dom.js";
import { checkbox, field, form } from "../widgets/controls.js";
import { brand } from "../widgets/top_bar.js";

export function signInPage(signIn, error) {
  const key = h("input", { name: "key", type: "password", required: true, autocomplete: "current-password" });
  const submit = (data) => {
    earlier?.remove();
    return signIn(data.get("key").trim(), { stay: data.has("stay") });
  };
  const earlier = error && h("p.notice.bad", { role: "alert" }, error.message);
  return h("main.sign-in", h("div.card.padded.stack",
    brand(),
    h("h1", "Sign in to the console"),
    form([field("API key", key), checkbox("Stay signed in on this device", "stay"), earlier], h("button.primary", "Sign in"), submit),
    h("p.quiet", h("code", "turnlane up"), " prints a key, and ", h("code", "turnlane keys create"), " makes more.")));
}
