// The graph page: node visibility, selection, and the shortest path between two entities.

import { createAsyncContainer, loadInto, requestApi } from "./api.js";
import { createButton, createEmptyState, createField, createForm, createOption, h } from "./dom.js";
import { GraphRenderer, loadD3 } from "./graph-renderer.js";
import { language, translate } from "./i18n.js";
import { renderOwnerTabs } from "./memory.js";

const INITIAL_NODE_LIMIT = 40;

/** Returns the elements of the graph page for `user` and `chat`. */
export const renderGraphPage = (user, chat) => renderOwnerTabs(user, chat, (owner) => createAsyncContainer(() => renderExplorer(owner)));

/** Fetches the graph of `owner` and returns its view with the details panel and path form, or an empty state. */
async function renderExplorer(owner) {
  const [graph] = await Promise.all([requestApi("GET", `${owner.path}/graph`), loadD3()]);
  if (!graph.nodes.length) {
    const link = owner.canEdit && h("a", { href: "#memory" }, translate("add-a-fact"));
    return createEmptyState(translate("no-graph"), translate("no-graph-advice"), " ", link);
  }
  const nodesById = new Map(graph.nodes.map((node) => [node.id, { ...node, name: getDisplayName(node), neighbours: new Set() }]));
  const edges = graph.edges.map((edge) => ({ ...edge, source: nodesById.get(edge.source), target: nodesById.get(edge.target) }));
  for (const { source, target } of edges) {
    source.neighbours.add(target);
    target.neighbours.add(source);
  }
  const visibleNodes = selectInitialNodes([...nodesById.values()]);
  const details = h("div", { class: "details", "aria-live": "polite" }, h("p", { class: "hint" }, translate("graph-advice")));
  const renderer = new GraphRenderer(edges, expandNode);

  /** Adds `nodes` to the visible set and re-renders with `highlightedEdges` and an optional `selectedNode`. */
  function showNodes(nodes, highlightedEdges, selectedNode) {
    nodes.forEach((node) => visibleNodes.add(node));
    renderer.renderNodes([...visibleNodes], highlightedEdges, selectedNode);
  }

  /** Selects `node`, shows its neighbours, and lists the facts of its edges. */
  function expandNode(node) {
    const incidentEdges = edges.filter((edge) => edge.source === node || edge.target === node);
    showNodes(node.neighbours, incidentEdges, node);
    loadInto(details, () => [h("h2", {}, node.name, " ", h("small", {}, translate(`type-${node.type}`))), renderEdgeFacts(incidentEdges)]);
  }

  const sortedNodes = [...nodesById.values()].sort((a, b) => a.name.localeCompare(b.name, language));
  const endpointSelects = [0, 1].map(() => h("select", {}, sortedNodes.map((node) => createOption(node.id, node.name))));
  endpointSelects[1].selectedIndex = sortedNodes.length - 1;

  /** Fetches the shortest path between the two selected endpoints, highlights it and lists its facts. */
  function showShortestPath() {
    const [start, end] = endpointSelects.map((select) => graph.nodes.find((node) => node.id === select.value).name);
    loadInto(details, async () => {
      const steps = (await requestApi("POST", `${owner.path}/graph/path`, { start, end })).edges;
      /** Returns a predicate for the edge that corresponds to `step`. */
      const matchStep = (step) => (edge) => edge.source.id === step.source && edge.target.id === step.target && edge.relation === step.relation;
      const path = steps.map((step) => edges.find(matchStep(step))).filter(Boolean);
      showNodes([...endpointSelects.map((select) => nodesById.get(select.value)), ...path.flatMap((edge) => [edge.source, edge.target])], path);
      return path.length ? [h("h2", {}, translate("path")), renderEdgeFacts(path)] : h("p", { class: "hint" }, translate("no-path"));
    });
  }

  const nodeTypes = [...new Set(sortedNodes.map((node) => node.type))].sort();
  /** Returns a button that shows `symbol`, with the translation of `labelKey` as its accessible name and tooltip. */
  const createToolbarButton = (symbol, labelKey, onclick) =>
    createButton(symbol, onclick, { "aria-label": translate(labelKey), title: translate(labelKey) });
  showNodes([], []);
  return h("div", { class: "explorer" },
    h("div", { class: "card viewport" },
      renderer.element,
      h("div", { class: "toolbar" },
        createToolbarButton("+", "zoom-in", () => renderer.zoomBy(1.4)),
        createToolbarButton("−", "zoom-out", () => renderer.zoomBy(1 / 1.4)),
        createButton(translate("show-all"), () => showNodes(sortedNodes, []))),
      h("ul", { class: "legend" }, nodeTypes.map((type) => h("li", { class: `type-${type}` }, h("i"), translate(`type-${type}`))))),
    h("aside", {},
      h("div", { class: "card" }, details),
      createForm({ class: "card fields" }, showShortestPath,
        createField(translate("path-from"), endpointSelects[0]), createField(translate("path-to"), endpointSelects[1]),
        h("button", {}, translate("find-path")))));
}

/** Returns a node's `name`, translated if it is the owner's pronoun, "I" or "we". */
const getDisplayName = ({ name }) => (name === "I" ? translate("me") : name === "we" ? translate("us") : name);

/** Returns a list element with the distinct facts of `edges`. */
const renderEdgeFacts = (edges) =>
  h("ul", { class: "rows" }, [...new Set(edges.map((edge) => edge.fact))].map((fact) => h("li", { dir: "auto" }, fact)));

/** Returns each connected component's highest-degree node and its neighbours, until `INITIAL_NODE_LIMIT`; a click shows more. */
function selectInitialNodes(nodes) {
  const initialNodes = new Set();
  const visitedNodes = new Set();
  for (const hub of nodes.sort((a, b) => b.neighbours.size - a.neighbours.size)) {
    if (visitedNodes.has(hub) || initialNodes.size >= INITIAL_NODE_LIMIT) continue;
    [hub, ...hub.neighbours].slice(0, INITIAL_NODE_LIMIT).forEach((node) => initialNodes.add(node));
    const component = new Set([hub]);
    for (const node of component) node.neighbours.forEach((neighbour) => component.add(neighbour));
    component.forEach((node) => visitedNodes.add(node));
  }
  return initialNodes;
}
