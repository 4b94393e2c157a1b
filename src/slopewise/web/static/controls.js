// The settings. The controls themselves hold the state, and `choices` reads it.

import { start } from "./api.js";
import { $, element } from "./dom.js";

const CONSTRAINTS = ["start", "fixed", "low", "high"];
const LINEAR = { name: "linear", title: "Linear in several columns", formula: "" };
const MODELS = [...start.models.slice(0, 2), LINEAR, ...start.models.slice(2)];
const isHighDegree = ({ name }) => /^poly([4-9]|\d\d)$/.test(name);

const tick = (value, text, checked) =>
  element("label", { className: "tick" }, element("input", { type: "checkbox", value, checked }), text);
const ticked = (id) => [...$(id).querySelectorAll(":checked")].map((box) => box.value);
const several = (id) => $(id).value.split(";").map((text) => text.trim()).filter(Boolean);
const inputs = (id, role) => [...$(id).querySelectorAll(`[name=${role}]`)];
const byName = (id, role) => Object.fromEntries(inputs(id, role).map((input) => [input.dataset.parameter, input.value]));
const severalX = (view) => view !== "compare" && $("model").value === "linear";

export const excluded = () => [...new Set(($("exclude").value.match(/\d+/g) ?? []).map(Number))];

export function build() {
  const option = ({ name, title }) => new Option(title, name);
  $("model").append(
    ...MODELS.filter((model) => !isHighDegree(model)).map(option),
    new Option("My own formula", ""),
    element("optgroup", { label: "Higher polynomials" }, ...MODELS.filter(isHighDegree).map(option)),
  );
  const compared = start.models.filter((model) => !isHighDegree(model));
  $("models").append(...compared.map(({ name, title, competes }) => tick(name, title, competes)));
  $("steps").max = start.limits.steps;
}

/** For new data: nothing that was said of the old applies. */
export function reset() {
  for (const control of $("workspace").querySelectorAll("input:not([type=range])")) {
    control.value = control.defaultValue;
    if (!control.closest("#models")) control.checked = false;
  }
  for (const select of $("workspace").querySelectorAll("select")) select.selectedIndex = 0;
  for (const id of ["x", "y", "xs"]) $(id).replaceChildren();
  $("reading").open = false;
  setModel("line");
}

export function setModel(model) {
  const named = MODELS.find(({ name }) => name === model);
  $("model").value = named ? model : "";
  $("formula").value = named ? named.formula : model;
  forgetParameters();
}

/** For a model that was compared: the starts, fixed values and bounds of its parameters are those it was fitted with. */
export function carryOver(model, parameters) {
  const kept = [...$("constraints").querySelectorAll("input")];
  setModel(model);
  fillTable("constraints", parameters, CONSTRAINTS);
  for (const { name: role, dataset, value } of kept) {
    const input = inputs("constraints", role).find((each) => each.dataset.parameter === dataset.parameter);
    if (input) input.value = value;
  }
}

export function forgetParameters() {
  $("constraints").replaceChildren();
  $("starts").replaceChildren();
  $("rate").value = "";
}

/** Show only the controls that apply. */
export function arrange(view) {
  const trust = $("trust").value;
  $("x-field").hidden = severalX(view);
  $("xs-field").hidden = !severalX(view);
  $("formula").parentElement.hidden = $("model").value === "linear";
  $("stated").parentElement.hidden = !trust;
  $("sigma-x").parentElement.hidden = trust !== "sigma";
  $("new-reading").parentElement.hidden = !trust;
  $("new-reading").labels[0].textContent = `The new reading's ${trust === "sigma" ? "uncertainty" : "weight"}`;
}

/** What cannot be sent as it is: [control, message], or nothing. */
export function fault(view) {
  if (view === "descend") {
    const bad = !$("steps").validity.valid || !$("steps").value;
    if (bad) return [$("steps"), `Give a whole number of steps, from 0 to ${start.limits.steps}.`];
  }
  if (/[^\d\s,;]/.test($("exclude").value)) {
    return [$("exclude"), "Give row numbers, separated by commas."];
  }
  if (view === "compare") {
    return ticked("models").length || $("rival").value.trim() ? null : [$("models"), "Tick at least one model."];
  }
  if (!$("model").value && !$("formula").value.trim()) return [$("formula"), "Type a formula, or pick a shape."];
  return severalX(view) && $("xs").children.length && !ticked("xs").length ? [$("xs"), "Tick at least one column."] : null;
}

export function choices(view) {
  const trust = $("trust").value;
  const [low, high] = [byName("constraints", "low"), byName("constraints", "high")];
  const shared = {
    reading: Object.fromEntries([...$("reading").querySelectorAll("input, select")].map(({ id, value }) => [id, value])),
    x: severalX(view) ? ticked("xs") : [$("x").value].filter(Boolean),
    y: $("y").value,
    model: $("model").value || $("formula").value,
    ...(trust && { [trust]: $("stated").value }),
    sigma_x: trust === "sigma" ? $("sigma-x").value : "",
    loss: $("huber").checked ? "huber" : "squares",
    start: byName("constraints", "start"),
    fixed: byName("constraints", "fixed"),
    bounds: Object.fromEntries(Object.keys(low).map((name) => [name, [low[name], high[name]]])),
    exclude: excluded(),
    x_range: [$("x-low").value, $("x-high").value],
  };
  if (view === "descend") {
    const descent_start = byName("starts", "start");
    return { ...shared, method: $("method").value, rate: $("rate").value, steps: Number($("steps").value), descent_start };
  }
  return {
    ...shared,
    models: [...ticked("models"), ...several("rival")],
    profile: $("profile").checked,
    predict: several("predict"),
    invert: several("invert"),
    derive: several("derive"),
    new_reading: $("new-reading").value,
  };
}

/** Take in what the server found: the columns, those that were used, and the model's parameters. */
export function update(page) {
  if (page.columns) showColumns(page);
  if (!page.parameters) return;
  fillTable("constraints", page.parameters, CONSTRAINTS);
  fillTable("starts", page.parameters, ["start"]);
  $("derive").placeholder = `1/${page.parameters[0]}`;
}

function showColumns({ columns, x = [], y, columns_chosen: chosen = ["x", "y"], columns_used: used }) {
  const names = columns.map(({ name }) => name);
  const known = [...$("x").options].map((option) => option.value);
  if (JSON.stringify(known) !== JSON.stringify(names)) {
    for (const id of ["x", "y", "column-names"]) $(id).replaceChildren(...names.map((name) => new Option(name, name)));
    $("xs").replaceChildren(...names.map((name) => tick(name, name, x.includes(name))));
    [$("x").value, $("y").value] = [x[0], y];
  }
  // A formula that names its own columns has the say.
  for (const [role, name] of [["x", used?.x[0]], ["y", used?.y]]) {
    $(role).disabled = !chosen.includes(role);
    if ($(role).disabled && name) $(role).value = name;
  }
  rememberAxes();
}

function rememberAxes() {
  for (const id of ["x", "y"]) $(id).dataset.before = $(id).value;
}

/** Picking the column that the other axis has swaps the two. */
export function keepApart(changed) {
  const other = $(changed.id === "x" ? "y" : "x");
  if (other.value === changed.value) other.value = changed.dataset.before;
  rememberAxes();
  for (const box of $("xs").querySelectorAll("input")) {
    box.checked = box.value !== $("y").value && (box.value === $("x").value || (box.checked && changed.id === "y"));
  }
}

function fillTable(id, names, roles) {
  if (JSON.stringify(inputs(id, "start").map((input) => input.dataset.parameter)) === JSON.stringify(names)) return;
  const cell = (name, role) => {
    const input = element("input", { name: role, ariaLabel: `${role} of ${name}`, autocomplete: "off" });
    input.dataset.parameter = name;
    return input;
  };
  const header = ["", ...roles].map((role) => element("span", { className: "hint" }, role));
  const rows = names.flatMap((name) => [element("span", { title: name }, name), ...roles.map((role) => cell(name, role))]);
  $(id).replaceChildren(element("div", { className: "by-name" }, ...header, ...rows));
}

export function setStart(name, value) {
  const input = inputs("starts", "start").find((each) => each.dataset.parameter === name);
  if (input) input.value = value;
}

export function toggleRow(row) {
  const rows = excluded();
  const changed = rows.includes(row) ? rows.filter((each) => each !== row) : [...rows, row];
  $("exclude").value = changed.sort((a, b) => a - b).join(", ");
}
