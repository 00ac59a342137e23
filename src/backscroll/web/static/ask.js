// The ask page: the query form, its filters, answers and search results.

import { loadInto, requestApi } from "./api.js";
import { createButton, createEmptyState, createField, createForm, createOption, h, renderWithSpans, setChildren } from "./dom.js";
import { formatDate, translate } from "./i18n.js";
import { renderPassageCard, renderWithSpoilers } from "./passages.js";

const MAX_RESULTS = 30;
const DEBOUNCE_DELAY_MS = 200;

/** Returns the query form and the results container for `chat`. */
export function renderAskPage(_user, chat) {
  const chatPath = `chats/${chat.id}`;
  const queryInput = h("input", {
    type: "search", name: "text", required: true, maxlength: 4096, autocomplete: "off", enterkeyhint: "send",
    placeholder: translate("ask-placeholder"), "aria-label": translate("ask-placeholder"),
  });
  const results = h("div", { class: "results", "aria-live": "polite" });
  const searchButton = h("button", {}, translate("search"));
  const filters = h("details", { class: "filters" });
  let dateRangeText = "";

  const queryForm = createForm({ role: "search" }, (event) => submitQuery(event.submitter === searchButton),
    h("div", { class: "bar" }, queryInput, h("button", { class: "primary" }, translate("ask")), searchButton), filters);

  /** Posts the form's non-blank fields to the search endpoint if `isSearch`, else to ask, and renders the response. */
  function submitQuery(isSearch) {
    const params = Object.fromEntries([...new FormData(queryForm)].filter(([, value]) => value.trim()));
    if (!params.text) return;
    const noResultsHint = `${translate(Object.keys(params).length > 1 ? "try-without-filters" : "try-other-words")} ${dateRangeText}`;
    loadInto(results, async () => {
      if (!isSearch) return renderAnswer(chatPath, await requestApi("POST", `${chatPath}/ask`, params), noResultsHint);
      const { passages } = await requestApi("POST", `${chatPath}/search`, { ...params, limit: MAX_RESULTS });
      if (!passages.length) return createEmptyState(translate("no-results"), noResultsHint);
      return [h("h2", {}, translate("results")), passages.map((passage) => renderPassageCard(chatPath, passage))];
    });
  }

  loadInto(results, async () => {
    const filterOptions = await requestApi("GET", `${chatPath}/filters`);
    addFilters(filters, chatPath, filterOptions);
    if (!filterOptions.first) return createEmptyState(translate("no-messages"), translate("no-messages-advice"));
    dateRangeText = translate("covers", { first: formatDate(filterOptions.first), last: formatDate(filterOptions.last) });
    /** Returns a button that searches for `subject`. */
    const createChip = (subject) => createButton(subject, () => {
      queryInput.value = subject;
      submitQuery(true);
    });
    const chips = filterOptions.subjects.slice(0, 8).map(createChip);
    return [createEmptyState(translate("ask-welcome"), `${translate("ask-advice")} ${dateRangeText}`), h("div", { class: "chips" }, chips)];
  });
  addFilters(filters, chatPath, { topics: [], subjects: [] });
  return [queryForm, results];
}

/** Adds the person and date filters to an empty `container`, or the `topics` and `subjects` selects to a populated one. */
function addFilters(container, chatPath, { topics, subjects }) {
  /** Returns the select field `name`, or 0 if `values` is empty. */
  const createSelectField = (name, values) => values.length && createField(translate(name),
    h("select", { name }, createOption("", translate("any")), values.map((value) => createOption(value))));
  const selectFields = [createSelectField("topic", topics), createSelectField("subject", subjects)].filter(Boolean);
  if (container.firstChild) return container.querySelector(".clear").before(...selectFields);

  const nameSuggestions = h("datalist", { id: "people" });
  const countBadge = h("b", { class: "badge", hidden: true });
  /** Returns the filters' input and select elements. */
  const getControls = () => [...container.querySelectorAll("input, select")];
  /** Shows the number of active filters in the badge, which is hidden at 0. */
  const updateCountBadge = () => {
    countBadge.textContent = getControls().filter((control) => control.value).length;
    countBadge.hidden = countBadge.textContent === "0";
  };
  /** Resets every filter. */
  const clearFilters = () => {
    getControls().forEach((control) => (control.value = ""));
    updateCountBadge();
  };
  let debounceTimer;
  /** Fetches autocomplete suggestions for the person input, debounced; a failed request clears them. */
  const suggestNames = ({ target }) => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(async () => {
      const response = await requestApi("POST", `${chatPath}/people`, { name: target.value }).catch(() => ({ names: [] }));
      setChildren(nameSuggestions, response.names.map((name) => createOption(name)));
    }, DEBOUNCE_DELAY_MS);
  };
  container.addEventListener("input", updateCountBadge);
  return setChildren(container,
    h("summary", {}, translate("filters"), countBadge),
    h("div", { class: "fields" },
      createField(translate("person"), h("input", { name: "person", list: "people", autocomplete: "off", maxlength: 300, oninput: suggestNames })),
      ["since", "until"].map((name) => createField(translate(name), h("input", { type: "date", name, min: "1970-01-01", max: "9000-01-01" }))),
      createButton(translate("clear"), clearFilters, { class: "plain clear" }), nameSuggestions));
}

/** Returns the elements for `answer` and its `sources` or, without sources, for `noResultsHint` and the `closest` passages. */
function renderAnswer(chatPath, { answer, citations, spoilers, sources, closest }, noResultsHint) {
  if (!sources.length) {
    const cards = closest.map((passage) => renderPassageCard(chatPath, passage));
    return [createEmptyState(translate("no-answer"), noResultsHint), cards.length && h("h2", {}, translate("closest")), cards];
  }
  const cards = sources.map((passage, index) => renderPassageCard(chatPath, passage, answer && index + 1));
  /** Returns a button that expands the source card cited by `marker`, such as "[1]". */
  const renderCitation = (marker) => {
    const citationNumber = Number(marker.slice(1, -1));
    return createButton(String(citationNumber), () => cards[citationNumber - 1].focusAndExpand(),
      { class: "citation", "aria-label": translate("source", { n: citationNumber }) });
  };
  /** Returns `text` as children, with Markdown code blocks and inline code in code elements. */
  const renderWithCode = (text) =>
    text.split(/```(?:\w*\n)?([^]*?)```|`([^`\n]+)`/).map((segment, index) => (index % 3 && segment ? h("code", {}, segment) : segment));
  /** Returns `text` as children, with a citation button for each of `spans`. */
  const renderAnswerText = (text, spans) => renderWithSpans(text, spans, renderCitation, renderWithCode);
  return [
    answer && h("p", { class: "card answer text", dir: "auto" }, renderWithSpoilers(answer, spoilers, citations, renderAnswerText)),
    h("h2", {}, translate(answer ? "sources" : "from-the-chat")),
    cards,
  ];
}
