// The HTTP API client, and the loading and error states of asynchronous content.

import { createButton, h, setChildren } from "./dom.js";
import { hasTranslation, translate } from "./i18n.js";
import { authorization, isInTelegram } from "./session.js";

/** Sends `body` to `api/${path}` and returns the response's JSON; on failure, throws a localized Error with a `code`. */
export async function requestApi(method, path, body) {
  const headers = { Authorization: authorization, "Content-Type": "application/json" };
  const response = await fetch(`api/${path}`, { method, headers, body: body && JSON.stringify(body) }).catch(() => null);
  const payload = (await response?.json().catch(() => null)) ?? { code: "unavailable" };
  if (response?.ok && !payload.code) return payload;
  const key = `error-${payload.code}${payload.code === "signed-out" && isInTelegram ? "-telegram" : ""}`;
  throw Object.assign(new Error(hasTranslation(key) ? translate(key, payload) : payload.error), { code: payload.code });
}

/** Returns an alert with the message of `error`, followed by `children`. */
export const renderError = (error, ...children) => h("p", { class: "error", role: "alert" }, error.message, children);

const latestRequestTokens = new WeakMap();

/** Shows a loading indicator in `container`, then the result or error of `render()`, unless a later call superseded it. */
export async function loadInto(container, render) {
  const requestToken = {};
  latestRequestTokens.set(container, requestToken);
  setChildren(container, h("div", { class: "loading", role: "status", "aria-label": translate("loading") }, h("i"), h("i"), h("i")));
  let content;
  try {
    content = await render();
  } catch (error) {
    const isTransient = ["unavailable", "failed"].includes(error.code);
    content = renderError(error, isTransient && createButton(translate("retry"), () => loadInto(container, render), { class: "plain" }));
  }
  if (latestRequestTokens.get(container) === requestToken) setChildren(container, content);
}

/** Returns a new div with `attributes`, into which the result of `render()` loads asynchronously. */
export function createAsyncContainer(render, attributes = {}) {
  const container = h("div", attributes);
  loadInto(container, render);
  return container;
}
