// What the signed-in key's role allows. The server enforces it; pages leave out the controls that it would refuse.

const ROLES = ["read", "support", "full"];
let current = "read";

export function useRole(role) {
  current = role;
}

export const may = (role) => ROLES.indexOf(current) >= ROLES.indexOf(role);

/** `content` if the key has at least `role`, and otherwise nothing to draw. */
export const needs = (role, content) => may(role) && content;
