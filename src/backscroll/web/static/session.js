// Credentials and launch parameters, read from the URL fragment and persisted in sessionStorage.

export const sessionStore = {
  /** Returns the value of `key`, or null if it is unset or storage is unavailable. */
  get(key) {
    try {
      return sessionStorage.getItem(key);
    } catch {
      return null;
    }
  },
  /** Stores `value` under `key`; does nothing if storage is unavailable. */
  set(key, value) {
    try {
      sessionStorage.setItem(key, value);
    } catch {
      // An iframe may be denied storage access. The page then works until it is reloaded.
    }
  },
};

/** Returns whether the URL fragment `hash` contains an access key or Telegram init data. */
export const hasCredentials = (hash) => /[#&](key|tgWebAppData)=/.test(hash);

if (hasCredentials(location.hash)) sessionStore.set("launch", location.hash);
const launchParams = new URLSearchParams((hasCredentials(location.hash) ? location.hash : sessionStore.get("launch") ?? "").slice(1));
if (hasCredentials(location.hash)) history.replaceState(null, "", location.pathname);

export const isInTelegram = launchParams.has("tgWebAppData");
export const authorization = isInTelegram ? `tma ${launchParams.get("tgWebAppData")}` : `Bearer ${launchParams.get("key") ?? ""}`;
export const telegramTheme = JSON.parse(launchParams.get("tgWebAppThemeParams") || "{}");
export const telegramUser = JSON.parse(new URLSearchParams(launchParams.get("tgWebAppData") ?? "").get("user") || "{}");
