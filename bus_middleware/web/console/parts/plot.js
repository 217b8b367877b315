// Small plots of the last five minutes, scaled from zero.

import { svg } from "../dom.js";

const WIDTH = 120;
const HEIGHT = 32;

/** `series` maps a tone to its values; the first is shaded. A line passes over the steps that have no value. */
export function plot(label, series) {
  const top = Math.max(0, ...Object.values(series).flat());
  const paths = Object.entries(series).map(([tone, values], index) => {
    const point = (value, step) => [(step / (values.length - 1)) * WIDTH, HEIGHT - 1 - (value / top) * (HEIGHT - 3)];
    const points = values.flatMap((value, step) => (value === null || !top ? [] : [point(value, step)]));
    if (!points.length) return null;
    const line = points.join(" ");
    const area = !index && svg("path", { class: `area ${tone}`, d: `M${points[0][0]},${HEIGHT} ${line}V${HEIGHT}z` });
    return [area, svg("path", { class: tone, d: `M${line}h0` })];
  });
  const axis = svg("path", { class: "axis", d: `M0,${HEIGHT - 1}H${WIDTH}` });
  const frame = { class: "plot", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img" };
  return svg("svg", frame, svg("title", {}, label), axis, paths);
}
