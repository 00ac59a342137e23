// Localization: translations from locales/, and date and number formatting.

import { telegramUser } from "./session.js";

const preferredLanguages = [telegramUser.language_code, ...navigator.languages].map((code) => code?.slice(0, 2).toLowerCase());
export const language = preferredLanguages.find((code) => ["en", "es", "ru"].includes(code)) ?? "en";
let translations = {};

/** Sets the document's language and fetches its translations; must resolve before `translate` is called. */
export async function loadTranslations() {
  document.documentElement.lang = language;
  translations = await (await fetch(`static/locales/${language}.json`)).json();
}

/** Returns whether the locale defines `key`. */
export const hasTranslation = (key) => key in translations;

/** Returns the translation of `key`, with each `{name}` placeholder replaced by `values[name]`. */
export const translate = (key, values = {}) => translations[key].replace(/{(\w+)}/g, (_, name) => values[name]);

/** Returns `value` formatted for the locale, with Intl.NumberFormat `options`. */
export const formatNumber = (value, options) => value.toLocaleString(language, options);

/** Returns the date of `timestamp` formatted for the locale, with Intl.DateTimeFormat `options`. */
export const formatDate = (timestamp, options = { dateStyle: "medium" }) => new Date(timestamp).toLocaleString(language, options);

/** Returns the date and time of `timestamp` formatted for the locale. */
export const formatDateTime = (timestamp) => formatDate(timestamp, { dateStyle: "medium", timeStyle: "short" });
