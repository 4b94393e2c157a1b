// The descent view: three plots, and a player that moves through the steps.

import { $ } from "./dom.js";
import { axisOf, colourOf, draw, showLegend, traceOf } from "./plots.js";

const MOVING = 1;
const SLOWEST = 450; // milliseconds a frame
const WHOLE_FILM = 8000;
const FAR = 50; // in plot sizes: a diverging path is cut here, where it is long out of sight
const PLOTS = ["curve", "map", "history"];

let film, timer;
const short = (value) => (value === null ? "too large" : Number(value.toPrecision(5)).toString());

export async function showDescent(page) {
  pause();
  film = page.film;
  const [curve, map, history] = page.chart.panels;
  const moving = (kind, x, y) => traceOf({ kind, x, y, colour: MOVING });
  const axes = (panel) => ({
    xaxis: { ...axisOf(panel.x_label, panel.log_x), fixedrange: true },
    yaxis: { ...axisOf(panel.y_label, panel.log_y), fixedrange: true },
    hovermode: false,
  });
  const kind = film.one_x ? "line" : "points";
  // Unseen curves at the first swings make room for them.
  const swings = film.curves.slice(1, film.status === "diverged" ? 3 : 1);
  const curves = [...swings.map((y) => ({ ...moving(kind, film.x, y), opacity: 0 })), moving(kind, film.x, film.curves[0])];
  const ground = [...(film.contours ? [contours(film.contours)] : []), ...map.marks.map(traceOf)];
  const mapAxes = axes(map);
  if (film.window) [mapAxes.xaxis.range, mapAxes.yaxis.range] = film.window.map((ends) => [...ends]);
  const costs = [moving("line", [...film.costs.keys()], film.costs), moving("points", [0], [film.costs[0]])];
  showLegend($("curve"), [...curve.marks, { kind, label: "this step", colour: MOVING }]);
  showLegend($("map"), map.marks);
  await Promise.all([
    draw($("curve"), [...curve.marks.map(traceOf), ...curves], axes(curve)),
    draw($("map"), [...ground, moving("line", [], []), moving("points", [], [])], mapAxes),
    draw($("history"), [...history.marks.map(traceOf), ...costs], axes(history)),
  ]);
  for (const id of PLOTS) for (const axis of ["xaxis", "yaxis"]) $(id).layout[axis].autorange = false;
  $("scrub").max = film.steps.length - 1;
  $("rate-hint").textContent = film.stability;
  showPosition(0);
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) goTo(Infinity);
  else play();
}

function contours({ x, y, z }) {
  const colorscale = [[0, "#ffffff"], [1, "#b9d0ea"]];
  return { type: "contour", x, y, z, colorscale, ncontours: 14, showscale: false, hoverinfo: "skip", line: { color: `${colourOf(0)}55`, width: 0.7 } };
}

function near(target, axis, values) {
  const [low, high] = target.layout[axis].range;
  const reach = FAR * (high - low);
  return values.map((value) => (value === null ? null : Math.min(Math.max(value, low - reach), high + reach)));
}

function goTo(frame) {
  const at = Math.min(Math.max(frame, 0), film.steps.length - 1);
  const step = film.steps[at];
  const taken = film.path.slice(0, step + 1);
  const x = taken.map((point) => point[0]);
  const y = taken.map((point, i) => (film.contours ? point[1] : film.costs[i]));
  const last = (id) => $(id).data.length - 1;
  Plotly.restyle($("curve"), { y: [near($("curve"), "yaxis", film.curves[at])] }, [last("curve")]);
  Plotly.restyle($("map"), { x: [x, x.slice(-1)], y: [y, y.slice(-1)] }, [last("map") - 1, last("map")]);
  Plotly.restyle($("history"), { x: [[step]], y: [[film.costs[step]]] }, [last("history")]);
  showPosition(at);
}

function showPosition(at) {
  const step = film.steps[at];
  $("scrub").value = at;
  $("position").textContent = `Step ${step} of ${film.costs.length - 1}, cost ${short(film.costs[step])}`;
  $("scrub").setAttribute("aria-valuetext", $("position").textContent);
}

const frame = () => Number($("scrub").value);
const ended = () => frame() >= film.steps.length - 1;

function play() {
  if (ended()) goTo(0);
  $("play").textContent = "Pause";
  // The first steps are the long ones, so they get the most time.
  const delay = () => Math.min(SLOWEST, Math.max(WHOLE_FILM / film.steps.length, SLOWEST / (1 + frame() / 3)));
  const advance = () => {
    goTo(frame() + 1);
    if (ended()) pause();
    else timer = setTimeout(advance, delay());
  };
  timer = setTimeout(advance, delay());
}

export function pause() {
  clearTimeout(timer);
  timer = undefined;
  $("play").textContent = "Play";
}

/** `chosen` gets [name, value] for each parameter of the map, where it was clicked. */
export function listenToPlayer(chosen) {
  const moveTo = (where) => () => {
    pause();
    goTo(where());
  };
  $("play").onclick = () => (timer ? pause() : play());
  $("step-back").onclick = moveTo(() => frame() - 1);
  $("step-on").onclick = moveTo(() => frame() + 1);
  $("scrub").oninput = moveTo(frame);
  // Plotly reports clicks only on its own points, and a start may be anywhere.
  const click = ({ clientX, clientY }) => {
    const box = $("map").querySelector(".nsewdrag").getBoundingClientRect();
    const shares = [(clientX - box.left) / box.width, (box.bottom - clientY) / box.height];
    if (shares.some((share) => share < 0 || share > 1)) return;
    const start = film.pair.map((index, i) => {
      const [low, high] = $("map").layout[i ? "yaxis" : "xaxis"].range;
      const value = low + shares[i] * (high - low);
      const digits = Math.ceil(Math.log10(Math.max(Math.abs(value) / (high - low), 1))) + 3;
      return [film.names[index], Number(value.toPrecision(Math.min(digits, 17)))];
    });
    chosen(start);
  };
  $("map").addEventListener("pointerdown", click, true);
}
