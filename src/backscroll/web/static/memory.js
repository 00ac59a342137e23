// The memory page: a user's facts and a group's notes.

import { createAsyncContainer, renderError, requestApi } from "./api.js";
import { createButton, createEmptyState, createForm, h, setChildren } from "./dom.js";
import { formatDate, formatDateTime, translate } from "./i18n.js";

let prefersGroup = false;

/** Returns a container with `render(owner)`, preceded by tabs if both `user` and `chat` can own facts. */
export function renderOwnerTabs(user, chat, render) {
  const owners = [
    user.is_person && { kind: "mine", path: "me", canEdit: true },
    chat && { kind: "group", path: `chats/${chat.id}`, canEdit: chat.is_admin },
  ].filter(Boolean);
  const container = h("div");
  /** Marks the tab of `owner` as pressed and renders its content. */
  const selectOwner = (owner) => {
    tabs.forEach((tab, index) => tab.setAttribute("aria-pressed", String(owners[index] === owner)));
    setChildren(container, render(owner));
  };
  const tabs = owners.map((owner) => createButton(translate(`facts-${owner.kind}`), () => {
    prefersGroup = owner.kind === "group";
    selectOwner(owner);
  }));
  selectOwner(owners[prefersGroup ? owners.length - 1 : 0]);
  return [owners.length > 1 && h("div", { class: "tabs" }, tabs), container];
}

/** Returns the elements of the memory page for `user` and `chat`. */
export const renderMemoryPage = (user, chat) => renderOwnerTabs(user, chat, (owner) => createAsyncContainer(() => renderFactList(owner)));

/** Fetches the facts of `owner` and returns their list, with edit controls if `owner.canEdit`. */
async function renderFactList(owner) {
  const factsPath = `${owner.path}/facts`;
  const list = h("div");
  const notice = h("div", { "aria-live": "polite" });
  const placeholder = translate(`add-${owner.kind}`);
  const newFactInput = h("input", { required: true, autocomplete: "off", placeholder, "aria-label": translate("new-fact") });
  let isRequestPending = false;

  /** Fetches the facts and re-renders the list. */
  async function refreshList() {
    const { facts } = await requestApi("GET", factsPath);
    const emptyHint = translate(owner.canEdit ? `no-facts-${owner.kind}` : "no-facts-member");
    setChildren(list, facts.length ? h("ul", { class: "card rows" }, facts.map(renderFactRow)) : createEmptyState(translate("no-facts"), emptyHint));
  }

  /** Sends a request, refreshes the list, and shows `successKey` with `renderDetails(response)`; returns whether it succeeded. */
  async function submitChange(method, path, body, successKey, renderDetails = () => null) {
    if (isRequestPending) return false;
    isRequestPending = true;
    try {
      const response = await requestApi(method, path, body);
      await refreshList();
      setChildren(notice, h("p", { class: "done" }, translate(successKey)), renderDetails(response));
      if (path !== factsPath) list.focus({ preventScroll: true });
      return true;
    } catch (error) {
      setChildren(notice, renderError(error)).scrollIntoView({ block: "nearest" });
      return false;
    } finally {
      isRequestPending = false;
    }
  }

  /** Returns a button, labelled with the translation of `labelKey`, that calls `submitChange(...request)`. */
  const createActionButton = (labelKey, ...request) => createButton(translate(labelKey), () => submitChange(...request), { class: "plain" });

  /** Returns a line of `text` followed by the `buttons` that act on it. */
  const createSuggestion = (text, ...buttons) => h("div", { class: "suggestion" }, h("span", { dir: "auto" }, text), buttons);

  /** Returns the line that names what `fact` superseded, with its undo buttons, or false. */
  const renderSuperseded = (fact) => fact.superseded.length > 0 && createSuggestion(
    translate("instead-of", { text: fact.superseded.join("; ") }),
    createActionButton("undo", "POST", `${factsPath}/${fact.id}/undo`, {}, "restored"),
    createActionButton("keep-both", "POST", `${factsPath}/${fact.id}/undo`, { keep_both: true }, "restored"));

  /** Returns the suggestions for a `fact` just added from `inputText`: to store its expiry suffix as text, and to replace others. */
  function renderSuggestions(fact, inputText) {
    const factPath = `${factsPath}/${fact.id}`;
    const suffix = fact.expires && inputText.slice(fact.text.length).trim();
    /** Stores all of `inputText` as the fact, without an expiry. */
    const storeAsText = () => submitChange("PUT", factPath, { text: inputText, permanent: true }, "expiry-removed");
    return [
      suffix && createSuggestion(translate("expires-on", { date: formatDateTime(fact.expires) }),
        createButton(translate("expiry-is-text", { suffix }), storeAsText, { class: "plain" })),
      renderSuperseded(fact),
      fact.similar.map((similarFact) => createSuggestion(translate("similar", { text: similarFact.text }),
        createActionButton("replace", "POST", `${factPath}/replace`, { old: similarFact.id }, "replaced"))),
    ];
  }

  /** Returns the list item of `fact`, which switches between view, edit and delete confirmation modes. */
  function renderFactRow(fact) {
    const item = h("li");
    const factPath = `${factsPath}/${fact.id}`;
    const metadata = [
      formatDate(fact.date), !fact.is_manual && translate("picked-up"), fact.expires && translate("expires", { date: formatDate(fact.expires) }),
    ];
    /** Returns an element with the fact's text, its metadata and what it superseded. */
    const renderContent = () => h("div", { class: "grow" },
      h("p", { class: "text", dir: "auto" }, fact.text), h("small", {}, metadata.filter(Boolean).join(" · ")),
      renderSuperseded(fact));
    /** Returns a row of `buttons`. */
    const renderActions = (...buttons) => h("div", { class: "actions" }, buttons);
    /** Restores view mode and focuses the item's first button. */
    const restoreViewMode = () => showViewMode().querySelector("button").focus();
    /** Returns a button that restores view mode. */
    const createCancelButton = () => createButton(translate("cancel"), restoreViewMode, { class: "plain" });
    /** Shows the fact, with its action buttons if `owner.canEdit`; returns `item`. */
    const showViewMode = () => setChildren(item, renderContent(), owner.canEdit && renderActions(
      fact.expires && createActionButton("remove-expiry", "DELETE", `${factPath}/expiry`, undefined, "expiry-removed"),
      createButton(translate("edit"), showEditMode, { class: "plain" }),
      createButton(translate("delete"), showDeleteConfirmation, { class: "plain danger" })));

    /** Replaces the action buttons with confirm and cancel buttons. */
    function showDeleteConfirmation() {
      const confirmButton = createButton(
        translate("delete-for-good"), () => submitChange("DELETE", factPath, undefined, "deleted"), { class: "danger" });
      setChildren(item, renderContent(), renderActions(confirmButton, createCancelButton()));
      confirmButton.focus();
    }

    /** Replaces the item's content with a form that edits the fact's text. */
    function showEditMode() {
      /** Cancels on Escape and submits on Enter, except with Shift or during IME composition. */
      const onkeydown = (event) => {
        if (event.key === "Escape") restoreViewMode();
        if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
        event.preventDefault();
        textarea.form.requestSubmit();
      };
      // An <input> would drop the line breaks.
      const rows = fact.text.split("\n").length;
      const textarea = h("textarea", { rows, required: true, "aria-label": translate("edit"), onkeydown }, fact.text);
      setChildren(item, createForm({ class: "bar grow" }, () => submitChange("PUT", factPath, { text: textarea.value }, "saved"),
        textarea, h("button", { class: "primary" }, translate("save")), createCancelButton()));
      textarea.select();
    }

    return showViewMode();
  }

  /** Posts the text of `newFactInput` as a new fact, and clears the input on success. */
  async function addFact() {
    const text = newFactInput.value.trim();
    if (text && (await submitChange("POST", factsPath, { text }, "saved", (fact) => renderSuggestions(fact, text)))) newFactInput.value = "";
  }

  list.tabIndex = -1;
  await refreshList();
  return [
    owner.canEdit && createForm({ class: "bar" }, addFact, newFactInput, h("button", { class: "primary" }, translate("add"))),
    h("p", { class: "hint" }, translate(`about-${owner.kind}`), owner.canEdit && ` ${translate("about-expiry")}`),
    notice,
    list,
  ];
}
