// Responsive bar charts with pointer and keyboard selection.

import { h, svg } from "./dom.js";
import { formatNumber } from "./i18n.js";

/** Returns a bar chart of `values`; `describeBar(index)` returns the text that replaces `caption` while a bar is selected. */
export function renderBarChart({ title, values, describeBar, caption, axisLabels, isSmall = false }) {
  const maxValue = Math.max(1, ...values);
  const bars = values.map((value, index) => {
    const height = value ? Math.max(1.5, (100 * value) / maxValue) : 0;
    return svg("rect", { x: index + 0.1, y: 100 - height, width: 0.8, height });
  });
  const valueLabel = h("span", { class: "value-label", "aria-live": "polite" }, caption);
  let selectedIndex = null;

  /** Selects the bar at `index`, clamped to the valid range; null clears the selection. */
  function selectBar(index) {
    bars[selectedIndex]?.classList.remove("selected");
    selectedIndex = index === null ? null : Math.max(0, Math.min(values.length - 1, index));
    bars[selectedIndex]?.classList.add("selected");
    valueLabel.textContent = selectedIndex === null ? caption : describeBar(selectedIndex);
  }

  /** Selects the bar under the pointer. */
  function handlePointer(event) {
    const { left, width } = plot.getBoundingClientRect();
    selectBar(Math.floor(((event.clientX - left) / width) * values.length));
  }

  /** Moves the selection on the left and right arrow keys, starting at the last bar. */
  function onkeydown(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) selectBar(selectedIndex === null ? values.length - 1 : selectedIndex + step);
  }

  const plot = svg("svg", {
    viewBox: `0 0 ${values.length} 100`, preserveAspectRatio: "none", role: "img", tabindex: 0, "aria-label": `${title}, ${caption}`,
    onpointermove: handlePointer, onpointerdown: handlePointer, onkeydown, onblur: () => selectBar(null),
    onpointerleave: (event) => event.pointerType === "mouse" && selectBar(null),
  }, bars);
  return h("figure", { class: isSmall ? "chart small" : "chart" },
    h("figcaption", {}, h(isSmall ? "b" : "h2", { dir: "auto", title }, title), valueLabel),
    !isSmall && h("small", { class: "axis-max" }, formatNumber(Math.max(...values))),
    plot,
    axisLabels && h("div", { class: "axis-labels" }, axisLabels.map((label) => h("small", {}, label))));
}
