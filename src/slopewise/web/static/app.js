// Joins the parts: a change of any control asks the server again, and its answer is drawn.

import { post, start } from "./api.js";
import * as controls from "./controls.js";
import { listenToPlayer, pause, showDescent } from "./descent.js";
import { $, clearErrors, saveAs, showError } from "./dom.js";
import { listenForData, showWelcome } from "./open.js";
import { drawChart } from "./plots.js";
import { showLeftOut, showReport, showTakeAway } from "./report.js";

const TYPING_PAUSE = 450; // milliseconds
const NOTICEABLE = 300;

let source, view = "fit", cause, typing;
let waiting = false, running = false;
let shown; // the request whose answer is on the page
let failure; // the last error, and the control that it was shown beside
let mapRanges; // the ranges of the descent's map

/** One request runs at a time. Changes made meanwhile are merged into the next. */
async function refresh(control) {
  clearTimeout(typing);
  cause = control;
  waiting = true;
  controls.arrange(view);
  if (running) return;
  running = true;
  $("result").ariaBusy = "true";
  const slow = setTimeout(() => ($("busy").textContent = "Fitting…"), NOTICEABLE);
  try {
    while (waiting) {
      waiting = false;
      await ask();
    }
  } finally {
    clearTimeout(slow);
    $("busy").textContent = "";
    $("result").ariaBusy = "false";
    running = false;
  }
}

async function ask() {
  const fault = controls.fault(view);
  if (fault) return fail(fault[1], fault[0]);
  const request = { view, choices: { source: source.key, ...controls.choices(view) } };
  if (!failure && JSON.stringify(request) === JSON.stringify(shown)) return;
  const page = await post(view, { ...request.choices, window: mapRanges });
  if (waiting) return;
  controls.update(page);
  if (page.error) return fail(page.error, page.error === failure?.message ? failure.control : cause);
  clearErrors($("workspace"));
  failure = undefined;
  shown = request;
  await show(page);
}

function fail(message, control) {
  const placed = control?.isConnected && !control.closest("[hidden]") && control.closest("section").checkVisibility();
  failure = { message, control: placed ? control : $("source-field") };
  pause();
  clearErrors($("workspace"));
  showError(failure.control, message);
  if (!shown && !placed) $("reading").open = true;
  $("shown").hidden = shown?.view !== view;
  $("stale").hidden = false;
  $("stale").textContent = $("shown").hidden
    ? "There is nothing to show yet. The message among the settings says why."
    : "This is the last result that worked. The message among the settings says what to change.";
}

async function show(page) {
  $("stale").hidden = true;
  $("shown").hidden = false;
  showReport(page, view === "compare" && ((model) => openFit(model, page.parameters_of[model])));
  showTakeAway(page, download);
  for (const [id, message] of Object.entries(page.errors ?? {})) showError($(id), message);
  if (view === "descend") {
    mapRanges = page.film.window;
    return showDescent(page);
  }
  showLeftOut(controls.excluded(), toggle);
  const fresh = !$("plot").data;
  const { x_label, y_label } = page.chart.panels[0];
  await drawChart($("plot"), page.chart, JSON.stringify([source.key, x_label, y_label]));
  if (fresh) $("plot").on("plotly_click", ({ points: [{ customdata: row }] }) => row !== undefined && toggle([row]));
}

function toggle(rows) {
  rows.forEach(controls.toggleRow);
  if ($("left-out").contains(document.activeElement)) $("result").focus({ preventScroll: true });
  refresh($("exclude"));
}

function openFit(model, parameters) {
  controls.carryOver(model, parameters);
  mapRanges = undefined;
  setView("fit");
}

async function download(format, button) {
  button.disabled = true;
  clearErrors($("take"));
  const stem = source.name.replace(/^.*[\\/]/, "").replace(/\.[^.]*$/, "");
  const name = `${stem}-${shown.view}${format}`;
  const { blob, error } = await post(`${shown.view}/${format.slice(1)}`, shown.choices, async (r) => ({ blob: await r.blob() }));
  button.disabled = false;
  button.focus();
  if (error) showError($("downloads"), error);
  else saveAs(name, blob);
}

function setView(name) {
  pause();
  view = document.body.dataset.view = name;
  for (const tab of $("tabs").children) {
    tab.ariaSelected = String(tab.dataset.view === name);
    tab.tabIndex = tab.dataset.view === name ? 0 : -1;
  }
  refresh(failure?.control ?? $({ compare: "models", descend: "steps" }[name]));
}

function opened(newSource) {
  source = newSource;
  shown = failure = mapRanges = undefined;
  controls.reset();
  $("source-name").textContent = $("source-name").title = source.name;
  $("pasted-hint").hidden = !source.pasted;
  $("shown").hidden = true;
  showWelcome(false);
  setView("fit");
  $("tabs").children[0].focus({ focusVisible: false });
}

function changed({ target, type }) {
  if (target.closest(".player")) return;
  const typed = target.matches("input:not([type=checkbox])");
  if (type === "input" && !typed) return;
  if (target.id === "model") controls.setModel(target.value || $("formula").value);
  if (target.id === "formula" && type === "input") {
    $("model").value = "";
    controls.forgetParameters();
  }
  if (["x", "y"].includes(target.id)) controls.keepApart(target);
  if (["x", "y"].includes(target.id) || target.closest("#xs")) controls.forgetParameters();
  if (!target.closest("section[data-for=descend]")) mapRanges = undefined;
  if (target.id === "model" && !target.value) $("formula").select();
  clearTimeout(typing);
  if (type === "input") typing = setTimeout(refresh, TYPING_PAUSE, target);
  else refresh(target);
}

controls.build();
for (const type of ["input", "change"]) $("workspace").addEventListener(type, changed);
$("tabs").onclick = ({ target }) => target.dataset.view && setView(target.dataset.view);
$("tabs").onkeydown = ({ key, target }) => {
  const tabs = [...$("tabs").children];
  const move = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const next = move && tabs.at((tabs.indexOf(target) + move) % tabs.length);
  next?.focus();
  next?.click();
};
$("save-pasted").onclick = () => saveAs(source.name, source.pasted);
listenToPlayer((values) => {
  for (const [name, value] of values) controls.setStart(name, value);
  refresh($("starts"));
});
listenForData(opened);
if (start.source) opened(start.source);
