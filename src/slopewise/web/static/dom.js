// Names and cells reach the page only as text nodes: nothing here or elsewhere builds HTML from a string.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function saveAs(name, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Show a message beside a control, in place of any that it had. Lines after the first keep their alignment. */
export function showError(control, message) {
  const field = control.closest(".pair") ?? control.closest(".field");
  clearErrors(field);
  const [first, ...rest] = message.split("\n");
  const error = element("div", { className: "error", role: "alert", id: `${control.id || field.id}-error` }, first);
  if (rest.length) error.append(element("pre", {}, rest.map((line) => line.replace(/^ {2}/, "")).join("\n")));
  field.insertBefore(error, field.querySelector(":scope > .hint"));
  field.closest("details")?.setAttribute("open", "");
  if (control !== field) {
    control.setAttribute("aria-invalid", "true");
    control.setAttribute("aria-errormessage", error.id);
  }
}

export function clearErrors(within = document) {
  for (const error of within.querySelectorAll(".error")) error.remove();
  for (const control of within.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
}
