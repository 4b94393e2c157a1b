import shutil
import threading

import httpx
import pytest
import uvicorn

from slopewise.web.launch import listener
from slopewise.web.server import create_app


@pytest.fixture(scope="session")
def address():
    server = uvicorn.Server(uvicorn.Config(create_app(), log_level="warning", ws="none", timeout_graceful_shutdown=1))
    with listener(0) as bound:
        thread = threading.Thread(target=server.run, args=([bound],))
        thread.start()
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="session")
def client(address):
    with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def tab(browser, address):
    """One page for all, as loading Plotly takes a while; and its script errors and requests to anywhere else."""
    page, faults = browser.new_page(permissions=["clipboard-read", "clipboard-write"]), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: address in request.url or faults.append(request.url))
    page.goto(address)
    page.wait_for_selector("#model option", state="attached")
    return page, faults


@pytest.fixture
def page(tab):
    """At the welcome view."""
    page, faults = tab
    faults.clear()
    page.set_viewport_size({"width": 1300, "height": 1000})
    if page.is_visible("#change"):
        page.click("#change")
    yield page
    assert not faults
