// Small plots of the last five minutes, scaled from zero.

import { svg } from "../dom.js";

const WIDTH = 120;
const HEIGHT = 32;

/** Runs of points, broken wherever a step has no value. */
function runs(values, top) {
  const found = [[]];
  values.forEach((value, step) => {
    if (value === null) found.push([]);
    else found.at(-1).push([(step / (values.length - 1)) * WIDTH, HEIGHT - 1 - (value / top) * (HEIGHT - 3)]);
  });
  return found.filter((run) => run.length);
}

/** `series` maps a class name to its values; the first is shaded. */
export function plot(label, series) {
  const top = Math.max(...Object.values(series).flat()) || 1;
  const paths = Object.entries(series).flatMap(([name, values], index) => {
    const all = runs(values, top);
    const line = all.map((run) => `M${run.join(" ")}h0`).join("");
    const area = all.map((run) => `M${run[0][0]},${HEIGHT} ${run.join(" ")}V${HEIGHT}z`).join("");
    return [!index && svg("path", { class: `area ${name}`, d: area }), svg("path", { class: name, d: line })];
  });
  const frame = { class: "plot", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img" };
  return svg(
    "svg",
    frame,
    svg("title", {}, label),
    svg("path", { class: "axis", d: `M0,${HEIGHT - 1}H${WIDTH}` }),
    paths,
  );
}
