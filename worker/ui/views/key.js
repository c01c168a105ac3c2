// Asks for the API key.

import { call, stored } from "../api.js";
import { fill, h } from "../dom.js";
import { go } from "../links.js";
import { errorNotice, field, heading } from "../parts/widgets.js";

/** @param {Error} [refusal] Why the last key no longer works. */
export function keyView(refusal) {
  const problem = h("div", {}, refusal && errorNotice(refusal));
  const input = h("input", {
    type: "password",
    id: "key",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    title: "A key is printable ASCII with no spaces.",
    autocomplete: "off",
    "data-focus": true,
  });
  async function onsubmit(event) {
    event.preventDefault();
    const key = input.value.trim();
    try {
      await call("key", { key });
      stored.set("key", key);
      go(location.hash);
    } catch (error) {
      fill(problem, errorNotice(error));
      input.select();
    }
  }
  return h(
    "form.card.stack.sign-in",
    { onsubmit },
    heading("Sign in"),
    field("API key", input),
    problem,
    h("button.primary", {}, "Continue"),
    h("p.aside", {}, "The key is kept in this tab until you close it or sign out."),
  );
}
