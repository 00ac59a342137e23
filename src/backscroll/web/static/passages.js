// Passage cards, which expand to show their thread.

import { loadInto, requestApi } from "./api.js";
import { createButton, h, renderWithSpans, setChildren } from "./dom.js";
import { formatDate, formatDateTime, translate } from "./i18n.js";
import { createExternalLink } from "./telegram.js";

const HUE_COUNT = 8;

/** Returns an element with the author's `name`, colored by a hash of it. */
function renderAuthor(name) {
  const hue = [...name].reduce((hash, character) => (31 * hash + character.codePointAt(0)) % 1009, 0) % HUE_COUNT;
  return h("b", { class: `author hue-${hue}`, dir: "auto" }, name);
}

/** Returns `render(segment, spans)` for each segment of `text`, with a button that reveals it in place of each spoiler. */
export function renderWithSpoilers(text, spoilers, spans, render) {
  const characters = Array.from(text);
  const offsets = [0, ...spoilers.flat(), characters.length];
  return offsets.slice(1).map((end, index) => {
    const start = offsets[index];
    const clippedSpans = spans.map(([first, last]) => [Math.max(first, start) - start, Math.min(last, end) - start]);
    const content = render(characters.slice(start, end).join(""), clippedSpans.filter(([first, last]) => first < last));
    return index % 2 ? createSpoilerButton(content) : content;
  });
}

/** Returns a button that replaces itself with `content`, which is not in the DOM until then. */
function createSpoilerButton(content) {
  const spoiler = h("span", { tabindex: -1 }, content);
  /** Replaces the button with the spoiler and focuses it. */
  const revealSpoiler = ({ currentTarget }) => {
    currentTarget.replaceWith(spoiler);
    spoiler.focus({ preventScroll: true });
  };
  return createButton(`▒▒▒ ${translate("show-spoiler")}`, revealSpoiler, { class: "plain" });
}

/** Returns `text` as children, with each span of `matches` in a mark element. */
const highlightMatches = (text, matches) => renderWithSpans(text, matches, (segment) => h("mark", {}, segment));

/** Returns a paragraph of `text` with matches highlighted and spoilers hidden, or a notice if the source is unverified. */
function renderPassageText({ text, matches, spoilers, is_unverified: isUnverified }) {
  if (isUnverified) return h("p", { class: "text" }, h("i", {}, translate("source-unverified")));
  return h("p", { class: "text", dir: "auto" }, renderWithSpoilers(text, spoilers, matches, highlightMatches));
}

/** Returns the card of `passage`, with an optional `citationNumber` badge and a `focusAndExpand()` method. */
export function renderPassageCard(chatPath, passage, citationNumber) {
  const { thread: threadId, in_reply_to: parent } = passage;
  /** Returns the collapsed body: the parent message, if any, and the passage text. */
  const renderExcerpt = () => [
    parent && h("blockquote", { dir: "auto" }, h("b", {}, parent.author), " ", renderWithSpoilers(parent.text, parent.spoilers, [], highlightMatches)),
    renderPassageText(passage),
  ];
  const body = h("div", {}, renderExcerpt());
  const toggleButton = threadId !== null && createButton(
    translate("open-thread"), () => (isExpanded ? setExpanded(false) : expandAndScroll()), { class: "plain", "aria-expanded": "false" });
  let isExpanded = false;

  /** Shows the thread if `shouldExpand`, else the excerpt; when expanding, returns a promise that resolves once it is loaded. */
  function setExpanded(shouldExpand) {
    isExpanded = shouldExpand;
    card.classList.toggle("open", shouldExpand && !passage.label);
    toggleButton.setAttribute("aria-expanded", String(shouldExpand));
    toggleButton.textContent = translate(shouldExpand ? "close-thread" : "open-thread");
    if (!shouldExpand) return setChildren(body, renderExcerpt());
    const container = h("div");
    setChildren(body, container);
    return loadInto(container, async () => renderThread((await requestApi("GET", `${chatPath}/threads/${threadId}`)).passages, passage));
  }

  const card = h("article", { class: "card passage", tabindex: -1 },
    h("div", { class: "byline" },
      citationNumber && h("span", { class: "badge" }, String(citationNumber)),
      passage.origin === "note" ? h("b", {}, translate("group-note")) : passage.author && renderAuthor(passage.author),
      passage.label && h("b", { dir: "auto" }, passage.label),
      passage.origin !== "document" && h("time", { datetime: passage.date }, formatDate(passage.date))),
    body,
    h("div", { class: "actions" }, toggleButton, createExternalLink(passage.link, translate(threadId === null ? "open-link" : "open-in-telegram"))));

  /** Expands the thread, if any, and scrolls the cited message or the card into view. */
  async function expandAndScroll() {
    if (toggleButton && !isExpanded) await setExpanded(true);
    (card.querySelector(".cited") ?? card).scrollIntoView({ block: "nearest" });
  }

  /** Focuses the card, expands it and scrolls it into view. */
  card.focusAndExpand = () => {
    card.focus({ preventScroll: true });
    expandAndScroll();
  };
  return card;
}

/** Returns the matches of `passage` inside `messageText`, relative to its start, since a passage may join several messages. */
function extractMessageMatches(messageText, passage) {
  const index = passage.text.indexOf(messageText);
  if (index < 0) return [];
  const [offset, length] = [[...passage.text.slice(0, index)].length, [...messageText].length];
  return passage.matches.map((span) => span.map((boundary) => boundary - offset)).filter(([start, end]) => start >= 0 && end <= length);
}

/** Returns an ordered list of `messages`, with those of `citedPassage` highlighted. */
function renderThread(messages, citedPassage) {
  /** Returns the list item of `message`. */
  const renderMessage = (message) => {
    const isCited = citedPassage.message_ids.includes(message.message_ids[0]);
    const time = h("time", { datetime: message.date }, formatDateTime(message.date));
    return h("li", { class: isCited && "cited", "aria-current": isCited && "true" },
      h("div", { class: "byline" }, renderAuthor(message.author), createExternalLink(message.link, time) ?? time),
      renderPassageText({ ...message, matches: isCited ? extractMessageMatches(message.text, citedPassage) : [] }));
  };
  return h("ol", { class: "thread", "aria-label": translate("thread") }, messages.map(renderMessage));
}
