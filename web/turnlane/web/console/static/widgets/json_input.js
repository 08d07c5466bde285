// A box that JSON is typed in.

import { h } from "../dom.js";

export const jsonInput = (name, value) =>
  h("textarea.json", { name, rows: 4, required: true, spellcheck: "false", autocapitalize: "off" }, JSON.stringify(value, null, 2));

/** JavaScript rounds a long whole number, which could turn one order's id into another's. */
const isInexact = (value) => typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;

/** `what` begins the error's message. */
export function readJson(text, what) {
  let inexact = false;
  let value;
  try {
    value = JSON.parse(text, (_, each) => ((inexact ||= isInexact(each)), each));
  } catch (error) {
    throw new Error(`${what} must be JSON. ${error.message}`);
  }
  if (inexact) throw new Error(`${what} cannot be sent from the console, which would round a number this long. Use the API.`);
  return value;
}
