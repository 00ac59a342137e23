// A minimal Mini App bridge to Telegram clients. The official script would load from a third-party host.

import { h } from "./dom.js";
import { isInTelegram, telegramTheme } from "./session.js";

/** Posts an event to the Telegram client; returns false if there is no webview proxy or parent frame. */
function postEvent(eventType, eventData = {}) {
  if (window.TelegramWebviewProxy) window.TelegramWebviewProxy.postEvent(eventType, JSON.stringify(eventData));
  else if (window.parent !== window) {
    window.parent.postMessage(JSON.stringify({ eventType, eventData }), "https://web.telegram.org");
  } else return false;
  return true;
}

/** Signals readiness, expands the Mini App and disables vertical swipes; does nothing outside Telegram. */
export function initTelegram() {
  if (!isInTelegram) return;
  postEvent("web_app_ready");
  postEvent("web_app_expand");
  // Dragging the graph would otherwise close the app.
  postEvent("web_app_setup_swipe_behavior", { allow_vertical_swipe: false });
}

/** Applies the light or dark theme now and whenever the system color scheme changes. */
export function syncTheme() {
  const darkSchemeQuery = matchMedia("(prefers-color-scheme: dark)");
  /** Sets `data-theme` from Telegram's background color or, without one, from the system color scheme. */
  const applyTheme = () => {
    const greenChannel = parseInt(telegramTheme.bg_color?.slice(3, 5), 16);
    document.documentElement.dataset.theme = (Number.isNaN(greenChannel) ? darkSchemeQuery.matches : greenChannel < 128) ? "dark" : "light";
  };
  darkSchemeQuery.addEventListener("change", applyTheme);
  applyTheme();
}

/** Returns a link that opens `url` in a new tab or through the Telegram client, or null if `url` is not HTTP(S). */
export function createExternalLink(url, label) {
  if (!/^https?:\/\//i.test(url ?? "")) return null;
  /** Delegates navigation to the Telegram client, if there is one. */
  const onclick = (event) => {
    const path = url.match(/^https:\/\/t\.me(\/.*)/)?.[1];
    const isPosted = isInTelegram && (path ? postEvent("web_app_open_tg_link", { path_full: path }) : postEvent("web_app_open_link", { url }));
    if (isPosted) event.preventDefault();
  };
  return h("a", { href: url, target: "_blank", rel: "noopener noreferrer", onclick }, label);
}
