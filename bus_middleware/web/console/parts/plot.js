// Small plots of the last five minutes: a bar for each step, so that a step with no calls is a gap.

import { h, svg } from "../dom.js";

const HEIGHT = 32;

/** `series` maps a tone to its values, and later ones are drawn in front. `unit` spells the top of the scale. */
export function plot(label, series, unit) {
  const top = Math.max(0, ...Object.values(series).flat());
  const width = Math.max(1, ...Object.values(series).map((values) => values.length));
  const bar = (value, step) =>
    value ? `M${step},${HEIGHT}v${-Math.max(1, (HEIGHT * value) / top)}h0.8V${HEIGHT}z` : "";
  const paths = Object.entries(series).map(([tone, values]) =>
    svg("path", { class: tone, d: values.map(bar).join("") }),
  );
  const frame = { viewBox: `0 0 ${width} ${HEIGHT}`, preserveAspectRatio: "none", role: "img" };
  return h(
    "figure.plot",
    svg("svg", frame, svg("title", {}, `${label}, last 5 minutes`), paths),
    h("div.scale", h("span", top > 0 && unit(top)), h("span", "0")),
    h("div.times", h("span", "5 min ago"), h("span", "now")),
  );
}
