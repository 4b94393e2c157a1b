// The words and tables of a result, and the ways to take it away.

import { $, element } from "./dom.js";

const LONG_EQUATION = 70;
const MOST_CHIPS = 12;
const FORMATS = {
  ".html": "Report",
  ".xlsx": "Workbook",
  ".png": "Picture",
  ".svg": "Drawing",
  ".pdf": "Figure",
  ".tex": "LaTeX",
  ".json": "Saved result",
  ".txt": "Plain text",
  ".csv": "Table",
  ".parquet": "Table",
  ".gif": "Animation",
};

function nodesOf(part, pick) {
  if (!part.header) {
    const lead = { warning: "Warning: ", note: "Note: " }[part.role];
    return [element("p", { className: part.role }, ...(lead ? [element("b", {}, lead)] : []), part.text)];
  }
  const cell = (text, i) =>
    pick && !i ? element("button", { className: "link", title: "Open this fit", onclick: () => pick(text) }, text) : text;
  const table = element(
    "table",
    {},
    element("thead", {}, element("tr", {}, ...part.header.map((text) => element("th", { scope: "col" }, text)))),
    element("tbody", {}, ...part.rows.map((row) => element("tr", {}, ...row.map((text, i) => element("td", {}, cell(text, i)))))),
  );
  return [...(part.caption ? [element("p", {}, part.caption)] : []), element("div", { className: "scroll" }, table)];
}

/** `pick` makes the first column of the summary's table into buttons. */
export function showReport({ title, sections: { equation: [equation], ...sections } }, pick) {
  for (const [id, parts] of Object.entries(sections)) {
    $(id).replaceChildren(...parts.flatMap((part) => nodesOf(part, id === "summary" && pick)));
  }
  $("title").textContent = title;
  $("equation").textContent = equation?.text ?? "";
  $("equation").classList.toggle("long", $("equation").textContent.length > LONG_EQUATION);
}

export function showLeftOut(rows, putBack) {
  const chip = (text, ariaLabel, some) => element("button", { ariaLabel, onclick: () => putBack(some) }, text);
  const chips = rows.slice(0, MOST_CHIPS).map((row) => chip(`Row ${row} ×`, `Put back row ${row}`, [row]));
  $("left-out").replaceChildren(...chips, ...(rows.length > 1 ? [chip("Put back all", "Put back all rows", rows)] : []));
}

export function showTakeAway({ formats, recipe }, download) {
  const order = Object.keys(FORMATS).filter((format) => formats.includes(format));
  const button = (format) =>
    element("button", { onclick: (event) => download(format, event.currentTarget) }, FORMATS[format], " ", element("span", { className: "hint" }, format));
  $("downloads").replaceChildren(...order.map(button));
  $("command").textContent = recipe.command;
  $("python").textContent = recipe.python;
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.onclick = async () => {
    const text = $(button.dataset.copy);
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = "Copy"), 1500);
    } catch {
      getSelection().selectAllChildren(text); // the browser refused, so leave it ready for Ctrl+C
    }
  };
}
