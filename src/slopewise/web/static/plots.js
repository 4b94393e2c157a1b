// A chart's panels and marks, as Plotly's traces and axes.

import { start } from "./api.js";
import { element } from "./dom.js";

const MANY_POINTS = 300;
const SOFT = "#59636e";
const SYMBOLS = ["circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "x", "star"];
const CONFIG = { displayModeBar: false, showTips: false, doubleClick: "autosize" };

export const colourOf = (index) => start.palette[index % start.palette.length];

/** Plotly reads tags and entities in its text. */
const plain = (text) => text.replace(/[&<>]/g, (sign) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[sign]);

export function traceOf({ kind, x, y, high, colour = 0, rows, symbol = 0, zero }) {
  const color = colourOf(colour);
  const base = { type: "scatter", x, y, hoverinfo: "skip", mode: "lines" };
  if (kind === "band") {
    const stretches = [[]];
    x.forEach((_, i) => (y[i] === null || high[i] === null ? stretches.push([]) : stretches.at(-1).push(i)));
    const around = (out, back) =>
      stretches.flatMap((kept) => [...kept.map((i) => out[i]), ...kept.toReversed().map((i) => back[i]), null]);
    const outline = { x: around(x, x), y: around(y, high) };
    return { ...base, ...outline, fill: "toself", fillcolor: `${color}29`, line: { width: 0 } };
  }
  if (kind === "bars") {
    const ends = { x: x.flatMap((at) => [at, at, null]), y: y.flatMap((low, i) => [low, high[i], null]) };
    return { ...base, ...ends, line: { color, width: 1 } };
  }
  if (kind === "x_bars") {
    const ends = { x: x.flatMap((low, i) => [low, high[i], null]), y: y.flatMap((at) => [at, at, null]) };
    return { ...base, ...ends, line: { color, width: 1 } };
  }
  if (kind === "line") return { ...base, line: { color, width: 2.2 } };
  if (kind === "dashed") return { ...base, line: { color, width: 1.1, dash: "4px,3px" } };
  const many = x.length > MANY_POINTS;
  const marker =
    kind === "hollow"
      ? { color, size: many ? 6 : 10, symbol: "circle-open", line: { width: 1.6 } }
      : { color: many ? `${color}99` : color, size: many ? 4.5 : 8, symbol: SYMBOLS[symbol % SYMBOLS.length] };
  const text = zero ? x.map((at) => String(at === zero.place ? 0 : at)) : undefined;
  const hovertemplate = `row %{customdata}<br>%{${zero ? "text" : "x"}}, %{y}<extra></extra>`;
  const hover = rows && { customdata: rows, text, hoverinfo: undefined, hovertemplate };
  return { ...base, mode: "markers", marker, ...hover };
}

export function axisOf(label, log) {
  return {
    title: { text: plain(label), standoff: 8 },
    type: log ? "log" : "linear",
    gridcolor: "#edf0f4",
    linecolor: "#b4bdc9",
    showline: true,
    zeroline: false,
    automargin: true,
    exponentformat: "e",
    minexponent: 5,
    minorloglabels: "none",
    tickfont: { color: SOFT, size: 12 },
  };
}

/** The ticks of a logarithmic axis that shows zero to the left of a break. */
function brokenTicks({ place, cut, least, most }) {
  const [first, last] = [Math.ceil(Math.log10(least) - 0.1), Math.floor(Math.log10(most) + 0.1)];
  const decades = Array.from({ length: last - first + 1 }, (_, i) => Number(`1e${first + i}`));
  const values = decades.length > 1 ? decades : [least, most];
  const written = (value) => (value < 1e-4 || value >= 1e5 ? value.toExponential() : String(value));
  return { tickvals: [place, cut, ...values], ticktext: ["0", "//", ...values.map(written)] };
}

export function draw(target, traces, layout) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#1c2430" };
  const base = {
    font,
    margin: { l: 64, r: 8, t: 6, b: 44 },
    hovermode: "closest",
    hoverlabel: { bgcolor: "#1c2430", bordercolor: "#1c2430", font: { ...font, color: "#fff" } },
    showlegend: false,
    width: target.clientWidth,
    height: target.clientHeight,
  };
  if (!target.data) new ResizeObserver(() => fitToBox(target)).observe(target);
  return Plotly.react(target, traces, { ...base, ...layout }, CONFIG);
}

/** Above the plot and in the page's own text, where it can wrap. */
export function showLegend(target, marks) {
  const entry = ({ kind, label, colour }) => {
    const swatch = element("i", { className: kind });
    swatch.style.color = colourOf(colour);
    return element("span", {}, swatch, label);
  };
  target.previousElementSibling.replaceChildren(...marks.filter(({ label }) => label).map(entry));
}

function fitToBox(target) {
  const { clientWidth: width, clientHeight: height, layout } = target;
  if (width && (width !== layout.width || height !== layout.height)) Plotly.relayout(target, { width, height });
}

/** The panels one above the other. A zoom lasts for as long as `subject` stays the same. */
export function drawChart(target, { arrangement, panels }, subject) {
  const joined = arrangement === "residuals";
  const layout = { uirevision: subject };
  const traces = panels.flatMap((panel, i) => {
    const suffix = i ? i + 1 : "";
    const even = [1 - (i + 1) / panels.length + 0.12 * (i + 1 < panels.length), 1 - i / panels.length];
    const [x, y] = [joined ? "x" : `x${suffix}`, `y${suffix}`];
    const label = joined ? panel.y_label : panel.title || panel.y_label;
    layout[`yaxis${suffix}`] = { ...axisOf(label, panel.log_y), anchor: x, domain: joined ? [[0.27, 1], [0, 0.21]][i] : even };
    layout[`xaxis${x.slice(1)}`] = { ...axisOf(panel.x_label, panel.log_x), anchor: y };
    if (panel.y_range) layout[`yaxis${suffix}`].range = panel.y_range.map((end) => (panel.log_y ? Math.log10(end) : end));
    if (panel.zero) Object.assign(layout[`xaxis${x.slice(1)}`], brokenTicks(panel.zero));
    return panel.marks.map((marks) => ({ ...traceOf({ ...marks, zero: panel.zero }), xaxis: x, yaxis: y }));
  });
  showLegend(target, panels[0].marks);
  return draw(target, traces, layout);
}
