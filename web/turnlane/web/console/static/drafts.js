// Text that was typed and not yet sent. It is kept in this tab, by tenant, scope and session.

const PREFIX = "turnlane.draft.";
const otherTabs = new BroadcastChannel("turnlane.drafts");
let owner = null;

const prefixOf = (...names) => PREFIX + names.map((name) => `${JSON.stringify(name)}/`).join("");

function removeAll(prefix) {
  for (const name of Object.keys(sessionStorage)) if (name.startsWith(prefix)) sessionStorage.removeItem(name);
}

/** From now on, drafts are those of this tenant. */
export function useDraftsOf(tenant) {
  owner = { tenant };
}

/** One JSON value, such as a box's text. `kind` tells apart the drafts of one session. Writing null or "" removes it. */
export function draftOf(scope, sessionId, kind) {
  const madeFor = owner;
  const name = prefixOf(owner.tenant, scope, sessionId, kind);
  return {
    read: () => JSON.parse(sessionStorage.getItem(name)),
    write(value) {
      // A message that fails after Sign out would be stored again.
      if (owner !== madeFor) return;
      if (value) sessionStorage.setItem(name, JSON.stringify(value));
      else sessionStorage.removeItem(name);
    },
  };
}

/** Removes a session's drafts from every open tab. */
export function forgetDraftsOf(scope, sessionId) {
  const prefix = prefixOf(owner.tenant, scope, sessionId);
  removeAll(prefix);
  otherTabs.postMessage(prefix);
}

export function forgetAllDrafts() {
  owner = null;
  removeAll(PREFIX);
}

otherTabs.onmessage = ({ data }) => removeAll(data);
