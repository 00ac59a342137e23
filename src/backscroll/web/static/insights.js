// The insights page, for admins. Its three sections load concurrently.

import { createAsyncContainer, requestApi } from "./api.js";
import { renderBarChart } from "./charts.js";
import { h, setChildren } from "./dom.js";
import { formatDate, formatNumber, translate } from "./i18n.js";
import { createExternalLink } from "./telegram.js";

const POLL_INTERVAL_MS = 5000;

/** Returns the sum of `values`. */
const sumValues = (values) => values.reduce((total, value) => total + value, 0);

/** Returns a hint paragraph with the translation of `key`. */
const createHint = (key, values) => h("p", { class: "hint" }, translate(key, values));

/** Returns a card that contains `children`. */
const createCard = (...children) => h("section", { class: "card" }, children);

/** Returns `isoDate` formatted for the locale, in UTC. */
const formatUtcDate = (isoDate, options = { dateStyle: "medium" }) => formatDate(isoDate, { ...options, timeZone: "UTC" });

/** Returns the activity, questions and status sections for `chat`, each loaded from the endpoint of that name. */
export function renderInsightsPage(_user, chat) {
  const sectionRenderers = { activity: renderActivity, questions: renderQuestions, status: renderStatus };
  return Object.entries(sectionRenderers).map(([name, render]) => {
    const path = `chats/${chat.id}/${name}`;
    return createAsyncContainer(async () => render(await requestApi("GET", path), path), { class: `dashboard ${name}` });
  });
}

/** Returns the cards that chart `messages` and `subjects` over `periods`. */
function renderActivity({ step, periods, messages, subjects, is_sampled: isSampled }) {
  if (!periods.length) return createCard(h("h2", {}, translate("no-messages")), createHint("no-messages-advice"));
  const periodLabels = periods.map((isoDate) =>
    (step === "month" ? formatUtcDate(isoDate, { year: "numeric", month: "short" }) : formatUtcDate(isoDate)));
  const axisLabels = [...new Set([periodLabels[0], periodLabels[periodLabels.length - 1]])];
  /** Returns a bar chart of `values` per period, captioned with their total. */
  const renderPeriodChart = (title, values, options) => renderBarChart({
    title, values, caption: translate("in-all", { count: formatNumber(sumValues(values)) }),
    describeBar: (index) => `${periodLabels[index]}: ${formatNumber(values[index])}`, ...options,
  });
  return [
    createCard(renderPeriodChart(translate(`messages-by-${step}`), messages, { axisLabels })),
    createCard(h("h2", {}, translate("subjects-over-time")),
      subjects.length
        ? [h("div", { class: "chart-grid" }, subjects.map(({ name, counts }) => renderPeriodChart(name, counts, { isSmall: true, axisLabels }))),
          isSampled && createHint("sampled")]
        : createHint("no-subjects")),
  ];
}

/** Returns one card for each list in `questionsByCategory`. */
function renderQuestions(questionsByCategory) {
  /** Returns the list item of a question, with a badge for the number of users who asked it. */
  const renderQuestionRow = ({ text, link, people: askerCount }) => h("li", {},
    h("p", { class: "grow", dir: "auto" }, createExternalLink(link, text) ?? text),
    askerCount && h("span",
      { class: "badge", title: translate("people-asked"), "aria-label": `${translate("people-asked")}: ${askerCount}` }, `×${askerCount}`));
  return Object.entries(questionsByCategory).map(([category, questions]) =>
    createCard(h("h2", {}, translate(category)),
      questions.length ? h("ul", { class: "rows" }, questions.map(renderQuestionRow)) : createHint(`no-${category}`)));
}

/** Returns the cards for the indexing progress, documents and token usage in `status`. */
function renderStatus(status, statusPath) {
  const { documents, spending: dailyUsage, is_over_budget: isOverBudget } = status;
  const requestCount = sumValues(dailyUsage.map((usage) => usage.requests));
  const tokenCounts = dailyUsage.map((usage) => usage.tokens);
  /** Returns the token and request counts of `usage` as localized text. */
  const formatUsage = (usage) => translate("spent", { tokens: formatNumber(usage.tokens), requests: formatNumber(usage.requests) });
  /** Returns the list item of a document, with an error if its last refresh failed. */
  const renderDocumentRow = (documentInfo) => h("li", {}, h("div", { class: "grow" },
    h("p", { dir: "auto" }, documentInfo.name),
    h("small", {}, `${translate("passages", { count: formatNumber(documentInfo.passages) })} · ${formatDate(documentInfo.date)}`),
    documentInfo.failure && h("p", { class: "error", title: documentInfo.failure }, translate("refresh-failed"))));
  return [
    renderIndexingProgress(createCard(), status, statusPath),
    createCard(h("h2", {}, translate("documents")),
      documents.length ? h("ul", { class: "rows" }, documents.map(renderDocumentRow)) : createHint("no-documents")),
    createCard(
      sumValues(tokenCounts)
        ? renderBarChart({
          title: translate("spending"), values: tokenCounts, caption: formatUsage({ tokens: sumValues(tokenCounts), requests: requestCount }),
          describeBar: (index) => `${formatUtcDate(dailyUsage[index].day)}. ${formatUsage(dailyUsage[index])}`,
          axisLabels: [dailyUsage[0], dailyUsage[dailyUsage.length - 1]].map((usage) => formatUtcDate(usage.day)),
        })
        : [h("h2", {}, translate("spending")), createHint("no-spending", { requests: formatNumber(requestCount) })],
      isOverBudget && h("p", { class: "error" }, translate("over-budget"))),
  ];
}

/** Renders the embedding progress into `container` and returns it; polls `statusPath` while embeddings or an import are pending. */
function renderIndexingProgress(container, { passages: passageCount, waiting: pendingCount, is_importing: isImporting }, statusPath) {
  const embeddedCount = Math.max(0, passageCount - pendingCount);
  const embeddedFraction = passageCount ? embeddedCount / passageCount : 0;
  if (pendingCount || isImporting) {
    /** Fetches the status and re-renders; a failed request stops the polling. */
    const pollStatus = () => requestApi("GET", statusPath).then((status) => renderIndexingProgress(container, status, statusPath), () => {});
    setTimeout(() => container.isConnected && pollStatus(), POLL_INTERVAL_MS);
  }
  return setChildren(container,
    h("h2", {}, translate("indexing")),
    h("p", { class: "metric" }, formatNumber(Math.floor(100 * embeddedFraction) / 100, { style: "percent" })),
    h("progress", { value: embeddedFraction, "aria-label": translate("indexing") }),
    createHint("indexed", { done: formatNumber(embeddedCount), all: formatNumber(passageCount) }),
    pendingCount && createHint("waiting"),
    isImporting && createHint("importing"));
}
