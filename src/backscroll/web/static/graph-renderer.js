// Force-directed layout (D3) and SVG rendering of the graph. Zooming scales node positions, not node or label sizes.

import { h, setChildren, svg } from "./dom.js";
import { translate } from "./i18n.js";

const LAYOUT_TICK_COUNT = 300;
const MARGIN = { x: 64, y: 56 };
const MAX_FIT_SCALE = 1.7;
const MAX_LABEL_LENGTH = 26;
const LINE_HEIGHT = 15;
let d3LoadPromise;

/** Loads the D3 script once and returns a promise that resolves when it is ready; after a failure, the next call retries. */
export function loadD3() {
  d3LoadPromise ??= new Promise((resolve, reject) => {
    /** Clears the cached promise and rejects it with a transient error. */
    const onerror = () => {
      d3LoadPromise = null;
      reject(Object.assign(new Error(translate("error-unavailable")), { code: "unavailable" }));
    };
    document.head.append(h("script", { src: "static/d3.js", onload: resolve, onerror }));
  });
  return d3LoadPromise;
}

/** Returns the translated relation of `edge`, with a prefix if it is negated. */
const formatRelation = (edge) => `${edge.negated ? `${translate("not")} ` : ""}${translate(`relation-${edge.relation}`)}`;

/** Returns the radius of `node` in pixels, which grows with its degree. */
const getRadius = (node) => Math.min(18, 7 + 2 * Math.sqrt(node.neighbours.size));

/** Returns `name` truncated to `MAX_LABEL_LENGTH` code points, including the ellipsis. */
const truncateLabel = (name) => ([...name].length > MAX_LABEL_LENGTH ? `${[...name].slice(0, MAX_LABEL_LENGTH - 1).join("")}…` : name);

/** Sets each of `attributes` on `element`. */
const setAttributes = (element, attributes) => Object.entries(attributes).forEach((entry) => element.setAttribute(...entry));

/** A zoomable SVG view of the visible subgraph. */
export class GraphRenderer {
  /** Creates the empty SVG `element` for a graph of `edges`; activating a node calls `onSelect(node)`. */
  constructor(edges, onSelect) {
    Object.assign(this, { allEdges: edges, onSelect, nodes: [], edges: [], highlightedEdges: new Set(), width: 0, height: 0 });
    this.layers = [svg("g"), svg("g")];
    this.element = svg("svg", { class: "graph", role: "group", "aria-label": translate("graph") }, this.layers);
    this.zoom = d3.behavior.zoom().scaleExtent([0.05, 8]).on("zoom", () => this.drawFrame());
    d3.select(this.element).call(this.zoom).on("dblclick.zoom", null);
    new ResizeObserver(([{ contentRect }]) => {
      Object.assign(this, { width: contentRect.width, height: contentRect.height });
      this.fitToViewport(false);
    }).observe(this.element);
  }

  /** Renders `nodes`, which must extend the previous call's array, with `highlightedEdges` and an optional `selectedNode`. */
  renderNodes(nodes, highlightedEdges, selectedNode) {
    const visibleNodes = new Set(nodes);
    const addedNodes = nodes.slice(this.nodes.length);
    this.edges = this.allEdges.filter((edge) => visibleNodes.has(edge.source) && visibleNodes.has(edge.target));
    Object.assign(this, { nodes, highlightedEdges: new Set(highlightedEdges), selectedNode });
    this.highlightedNodes = new Set(highlightedEdges.flatMap((edge) => [edge.source, edge.target]));
    this.layers[1].append(...addedNodes.map((node) => this.createNodeElement(node)));
    for (const node of nodes) {
      const hiddenCount = [...node.neighbours].filter((neighbour) => !visibleNodes.has(neighbour)).length;
      node.hiddenCountLabel.textContent = hiddenCount ? `+${hiddenCount}` : "";
      node.element.setAttribute("aria-expanded", String(!hiddenCount));
      node.element.classList.toggle("faded", highlightedEdges.length > 0 && !this.highlightedNodes.has(node));
      node.element.classList.toggle("selected", node === selectedNode);
    }
    setChildren(this.layers[0], this.edges.map((edge) => this.createEdgeElements(edge)));
    if (addedNodes.length) this.runLayout(addedNodes);
    if (addedNodes.length || !selectedNode) this.fitToViewport(true);
    else this.drawFrame();
  }

  /** Creates the SVG elements of `node`, stores them on it, and returns their group. */
  createNodeElement(node) {
    /** Selects the node on Enter or Space. */
    const onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      this.onSelect(node);
    };
    /** Selects the node, unless the click ends a drag, which D3 marks as `defaultPrevented`. */
    const onclick = (event) => event.defaultPrevented || this.onSelect(node);
    node.label = svg("text", { class: "label", y: getRadius(node) + LINE_HEIGHT - 1 }, truncateLabel(node.name));
    node.hiddenCountLabel = svg("text", { class: "hidden-count", x: getRadius(node) + 2, y: -getRadius(node) + 4 });
    const label = `${node.name}, ${translate(`type-${node.type}`)}`;
    node.element = svg("g", { class: `node type-${node.type}`, role: "button", tabindex: 0, "aria-label": label, onclick, onkeydown },
      svg("title", {}, label), svg("circle", { class: "hit-area", r: 22 }), svg("circle", { class: "dot", r: getRadius(node) }),
      node.label, node.hiddenCountLabel);
    return node.element;
  }

  /** Creates the line and label of `edge`, stores them on it, and returns both. */
  createEdgeElements(edge) {
    const isHighlighted = this.highlightedEdges.has(edge);
    edge.line = svg("line", { class: `edge${isHighlighted ? " highlighted" : ""}${edge.negated ? " negated" : ""}` });
    edge.label = svg("text", { class: "label relation" }, formatRelation(edge));
    return [edge.line, edge.label];
  }

  /** Runs the force simulation. `addedNodes` start on a spiral around a neighbour, so that the layout is deterministic. */
  runLayout(addedNodes) {
    addedNodes.forEach((node, index) => {
      const anchorNode = [...node.neighbours].find((neighbour) => neighbour.x !== undefined);
      const distance = (anchorNode ? 20 : 60) * Math.sqrt(index + 1);
      node.x = node.px = (anchorNode?.x ?? 0) + distance * Math.cos(2.4 * index);
      node.y = node.py = (anchorNode?.y ?? 0) + distance * Math.sin(2.4 * index);
    });
    const force = d3.layout.force().size([0, 0]).nodes(this.nodes).links(this.edges).linkDistance(85).charge(-520).gravity(0.12);
    force.start();
    for (let tick = 0; tick < LAYOUT_TICK_COUNT; tick++) force.tick();
    force.stop();
  }

  /** Zooms and pans so that all visible nodes fit the viewport; does nothing until the element has a width. */
  fitToViewport(shouldAnimate) {
    if (!this.width) return;
    const [[left, right], [top, bottom]] = ["x", "y"].map((axis) => d3.extent(this.nodes, (node) => node[axis]));
    const axisScales = [(this.width - 2 * MARGIN.x) / (right - left), (this.height - 2 * MARGIN.y) / (bottom - top)];
    const scale = Math.max(0.05, Math.min(MAX_FIT_SCALE, ...axisScales));
    this.setViewport(scale, (left + right) / 2, (top + bottom) / 2, shouldAnimate);
  }

  /** Multiplies the scale by `factor` around the viewport's center, clamped to the scale extent. */
  zoomBy(factor) {
    const [scale, [x, y]] = [this.zoom.scale(), this.zoom.translate()];
    const [minScale, maxScale] = this.zoom.scaleExtent();
    this.setViewport(Math.max(minScale, Math.min(maxScale, scale * factor)), (this.width / 2 - x) / scale, (this.height / 2 - y) / scale, true);
  }

  /** Centers the layout point (`x`, `y`) at `scale`, with a transition if `shouldAnimate` and reduced motion is off. */
  setViewport(scale, x, y, shouldAnimate) {
    const selection = d3.select(this.element);
    const isAnimated = shouldAnimate && !matchMedia("(prefers-reduced-motion: reduce)").matches;
    this.zoom.scale(scale).translate([this.width / 2 - scale * x, this.height / 2 - scale * y]);
    this.zoom.event(isAnimated ? selection.transition().duration(300) : selection);
  }

  /** Positions nodes and edges for the current zoom, and places labels in priority order, hiding those that would overlap. */
  drawFrame() {
    const [scale, [left, top]] = [this.zoom.scale(), this.zoom.translate()];
    /** Returns the [x, y] of `node` in viewport pixels. */
    const getPosition = (node) => [left + scale * node.x, top + scale * node.y];
    const occupiedBoxes = [];
    /** Returns a bounding box centered on (`x`, `y`). */
    const createBox = (x, y, width, height) => ({ x, y, width, height });
    /** Returns whether the boxes `a` and `b` overlap. */
    const hasOverlap = (a, b) => 2 * Math.abs(a.x - b.x) < a.width + b.width && 2 * Math.abs(a.y - b.y) < a.height + b.height;
    /** Returns whether (`x`, `y`) is inside the viewport. */
    const isInViewport = (x, y) => x > 0 && y > 0 && x < this.width && y < this.height;
    /** Shows `label` and reserves its box if it `isEligible`, is in the viewport and overlaps nothing; otherwise hides it. */
    const updateLabelVisibility = (label, x, y, isEligible = true) => {
      const box = createBox(x, y, 7 * label.textContent.length + 4, LINE_HEIGHT);
      const isVisible = isEligible && isInViewport(x, y) && !occupiedBoxes.some((otherBox) => hasOverlap(box, otherBox));
      label.classList.toggle("culled", !isVisible);
      if (isVisible) occupiedBoxes.push(box);
    };
    for (const node of this.nodes) {
      setAttributes(node.element, { transform: `translate(${getPosition(node)})` });
      if (isInViewport(...getPosition(node))) occupiedBoxes.push(createBox(...getPosition(node), 2 * getRadius(node), 2 * getRadius(node)));
    }
    /** Returns the label priority of `node`: selected first, then highlighted, then by degree. */
    const getPriority = (node) => (node === this.selectedNode) * 1e6 + this.highlightedNodes.has(node) * 1e3 + node.neighbours.size;
    for (const node of [...this.nodes].sort((a, b) => getPriority(b) - getPriority(a))) {
      updateLabelVisibility(node.label, getPosition(node)[0], getPosition(node)[1] + getRadius(node) + LINE_HEIGHT / 2 + 2);
    }
    for (const edge of this.edges) {
      const [[x1, y1], [x2, y2]] = [getPosition(edge.source), getPosition(edge.target)];
      const [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2];
      setAttributes(edge.line, { x1, y1, x2, y2 });
      setAttributes(edge.label, { x, y: y + 4 });
      updateLabelVisibility(edge.label, x, y, this.highlightedEdges.size ? this.highlightedEdges.has(edge) : Math.hypot(x2 - x1, y2 - y1) > 90);
    }
  }
}
