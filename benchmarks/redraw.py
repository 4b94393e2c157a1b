"""How long the page takes from a change to its next painted frame, on 1,000 rows."""

import shutil
import subprocess
import sys

import numpy as np

CHANGE = """async ([id, value]) => {
    const control = document.getElementById(id), result = document.getElementById("result");
    const began = performance.now();
    control.value = value;
    control.dispatchEvent(new Event("change", {bubbles: true}));
    await new Promise(done => new MutationObserver((_, observer) => {
        if (result.ariaBusy === "false") done(observer.disconnect());
    }).observe(result, {attributes: true}));
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - began;
}"""


def _rows(page):
    x = np.linspace(0.1, 10, 1000)
    y = 5 * np.exp(-x / 3) + 1 + np.random.default_rng(0).normal(0, 0.1, len(x))
    table = "x,y\n" + "".join(f"{a:.5f},{b:.5f}\n" for a, b in zip(x, y, strict=True))
    page.wait_for_selector("#model option", state="attached")
    page.set_input_files("#file", {"name": "decay.csv", "mimeType": "text/csv", "buffer": table.encode()})
    for view, control, values in (
        ("Fit", "model", ["poly3", "decay", "line"] * 5),
        ("Fit", "exclude", range(2, 17)),
        ("Compare", "exclude", range(20, 35)),
        ("Descent", "rate", np.linspace(0.01, 0.02, 15)),
    ):
        page.get_by_role("tab", name=view).click()
        page.wait_for_selector("#result[aria-busy=false]")
        times = [page.evaluate(CHANGE, [control, str(value)]) for value in values]
        yield view, control, f"{np.median(times):.0f} ms", f"{max(times):.0f} ms"


def table(only):
    from playwright.sync_api import sync_playwright

    yield "View", "Control changed", "Median", "Slowest"
    if not shutil.which("chromium"):
        return
    command = [sys.executable, "-m", "slopewise", "app", "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(server.stdout.readline().split()[3])
            yield from _rows(page)
        finally:
            server.terminate()
