// The entry point and app shell: chat selection and routing by URL fragment.

import { loadInto, requestApi } from "./api.js";
import { renderAskPage } from "./ask.js";
import { createEmptyState, createOption, h, setChildren, svg } from "./dom.js";
import { renderGraphPage } from "./graph.js";
import { loadTranslations, translate } from "./i18n.js";
import { renderInsightsPage } from "./insights.js";
import { renderMemoryPage } from "./memory.js";
import { hasCredentials, sessionStore } from "./session.js";
import { initTelegram, syncTheme } from "./telegram.js";

const PAGES = {
  ask: { render: renderAskPage, icon: "M10.5 17a6.5 6.5 0 1 0 0-13 6.5 6.5 0 0 0 0 13zm5-1.5L20 20", requires: "chat" },
  memory: { render: renderMemoryPage, icon: "M7 4h10a1 1 0 0 1 1 1v15l-6-4-6 4V5a1 1 0 0 1 1-1z" },
  graph: { render: renderGraphPage, icon: "M8 12a2.5 2.5 0 1 0 0 .1M20 6a2.5 2.5 0 1 0 0 .1M20 18a2.5 2.5 0 1 0 0 .1M8 11l7-4M8 13l7 4" },
  insights: { render: renderInsightsPage, icon: "M5 20v-7m7 7V4m7 16V9", requires: "admin" },
};
const main = document.querySelector("main");

/** Adds the chat selector and navigation of `user` to the header, and renders the current page. */
function mountApp(user) {
  const chatSelect = h("select", { "aria-label": translate("chat") }, user.chats.map((chat) => createOption(chat.id, chat.title)));
  const nav = h("nav");
  const askPageCache = new Map();
  if (user.chats.some((chat) => String(chat.id) === sessionStore.get("chat"))) chatSelect.value = sessionStore.get("chat");

  /** Renders the navigation and the page that the URL fragment names, for the selected chat; returns `main`. */
  function renderRoute() {
    const chat = user.chats.find((candidate) => String(candidate.id) === chatSelect.value);
    const allowedPages = Object.keys(PAGES).filter((name) => PAGES[name].requires !== "admin" || chat?.is_admin);
    const currentPage = allowedPages.find((name) => location.hash === `#${name}`) ?? "ask";
    /** Returns the navigation link to the page `name`. */
    const createNavLink = (name) =>
      h("a", { href: `#${name}`, "aria-current": name === currentPage && "page" },
        svg("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PAGES[name].icon })),
        translate(name));
    setChildren(nav, allowedPages.map(createNavLink));
    document.title = `${translate(currentPage)} · Backscroll`;
    main.dataset.page = currentPage;
    if (!chat && (PAGES[currentPage].requires || !user.is_person)) {
      return setChildren(main, createEmptyState(translate("no-chats"), translate(user.is_person ? "no-chats-person" : "no-chats-operator")));
    }
    // The ask page is cached per chat, so that its answer persists across navigation.
    if (currentPage === "ask" && !askPageCache.has(chat)) askPageCache.set(chat, renderAskPage(user, chat));
    return setChildren(main,
      h("h1", { class: "visually-hidden" }, translate(currentPage)),
      currentPage === "ask" ? askPageCache.get(chat) : PAGES[currentPage].render(user, chat));
  }

  chatSelect.addEventListener("change", () => {
    sessionStore.set("chat", chatSelect.value);
    renderRoute();
  });
  addEventListener("hashchange", () => {
    renderRoute();
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  });
  const title = user.chats.length > 1 ? chatSelect : h("span", { class: "title" }, user.chats[0]?.title);
  document.querySelector("header").append(title, nav);
  renderRoute();
}

addEventListener("hashchange", () => hasCredentials(location.hash) && location.reload());
syncTheme();
initTelegram();
loadTranslations().then(() => {
  const container = h("div");
  setChildren(main, container);
  loadInto(container, async () => mountApp(await requestApi("GET", "me")));
});
