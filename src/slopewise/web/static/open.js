// The ways in: a dropped or chosen file, pasted cells, and the example.

import { post, start } from "./api.js";
import { $, clearErrors, showError } from "./dom.js";

export function showWelcome(shown) {
  $("welcome").hidden = !shown;
  for (const id of ["workspace", "tabs", "to-take"]) $(id).hidden = shown;
}

/** `opened` gets the source: its key, its name and, for pasted cells, their text as a blob. */
export function listenForData(opened) {
  async function open(request, pasted) {
    clearErrors($("opening"));
    $("busy").textContent = "Reading…";
    const source = await request;
    $("busy").textContent = "";
    if (source.error) {
      showWelcome(true);
      showError($("opening"), source.error);
      return;
    }
    opened({ ...source, pasted });
  }

  function upload(blob, name, pasted) {
    const large = blob.size > start.limits.upload;
    open(large ? { error: start.limits.too_large } : post(`upload?name=${encodeURIComponent(name)}`, blob), pasted);
  }

  function paste(text) {
    if (!text.trim()) return showError($("opening"), "There are no cells yet. Copy two columns and paste them here.");
    const blob = new Blob([text]);
    upload(blob, "pasted.txt", blob);
  }

  $("choose").onclick = () => $("file").click();
  $("file").onchange = ({ target }) => {
    if (target.files.length) upload(target.files[0], target.files[0].name);
    target.value = "";
  };
  $("use-pasted").onclick = () => paste($("pasted").value);
  $("example").onclick = () => open(post("example"));
  $("change").onclick = () => {
    showWelcome(true);
    $("back").hidden = false;
    $("choose").focus();
  };
  $("back").onclick = () => showWelcome(false);

  document.addEventListener("paste", (event) => {
    const text = event.clipboardData.getData("text/plain");
    const [file] = event.clipboardData.files;
    const typing = event.target.matches?.("input") || (event.target === $("pasted") && $("pasted").value);
    if (typing || !(text.trim().includes("\n") || file)) return;
    event.preventDefault();
    if (text.trim().includes("\n")) paste(text);
    else upload(file, file.name);
  });
  document.addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("dragging");
  });
  document.addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dragging"));
  document.addEventListener("drop", (event) => {
    document.body.classList.remove("dragging");
    const [file] = event.dataTransfer.files;
    if (!file) return;
    event.preventDefault();
    upload(file, file.name);
  });
}
