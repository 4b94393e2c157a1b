import gzip
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from importlib import import_module

import httpx
import numpy as np
import pytest

import slopewise as sw
from slopewise.web import limits
from slopewise.web.launch import listener

TABLE = "t (s),signal,s\n" + "".join(
    f"{t},{5 * np.exp(-t / 3) + 1 + 0.03 * np.sin(7 * t):.4f},0.03\n" for t in range(15)
)


@pytest.fixture
def ask(client):
    """Uploads a table, and asks for a view of it."""

    def post(content, view="fit", **choices):
        source = client.post("/api/upload?name=my data.csv", content=content).json()["key"]
        return client.post(f"/api/{view}", json={"source": source, **choices})

    return post


@pytest.mark.parametrize("path", ["/", "/api/start", "/static/app.js"])
@pytest.mark.parametrize("host", ["other.example", "127.0.0.1.other.example", "localhost@other.example"])
def test_a_foreign_host_is_refused(client, path, host):
    assert client.get(path, headers={"Host": host}).status_code == 400


@pytest.mark.parametrize(
    "origin", ["http://other.example", "null", "http://127.0.0.1:1", "http://localhost.other.example"]
)
def test_a_foreign_origin_is_refused(client, origin):
    assert client.get("/", headers={"Origin": origin}).status_code == 403
    assert client.post("/api/upload", content=TABLE, headers={"Origin": origin}).status_code == 403


def test_its_own_origin_is_answered(client, address):
    local = address.replace("127.0.0.1", "localhost")
    assert client.post("/api/example", headers={"Origin": address}).status_code == 200
    assert client.post("/api/example", headers={"Origin": local, "Host": local[7:]}).status_code == 200
    assert client.get("/api/start", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]


def test_no_request_can_name_a_file(client, ask, tmp_path):
    (path := tmp_path / "private.csv").write_text(TABLE)
    assert "no longer open" in client.post("/api/fit", json={"source": str(path)}).json()["error"]
    assert client.post(f"/api/upload?name={path}", content=b"").json()["name"] == "private.csv"
    assert "error" in ask(str(path)).json()
    assert ask(TABLE, reading={"scheduler": "local"}).status_code == 422
    for route in ("/static/..%2Fserver.py", "/static/server.py", "/docs", "/openapi.json"):
        assert client.get(route).status_code == 404


def test_uploads_are_capped_however_they_come(client, monkeypatch):
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 1000)
    content = b"1,2\n" * 1000
    assert client.post("/api/upload", content=content).status_code == 413
    assert client.post("/api/upload", content=iter([content[:900], content[900:]])).status_code == 413
    assert "larger than" in client.post("/api/upload", content=gzip.compress(content)).json()["error"]
    assert client.post("/api/upload", content=gzip.compress(content[:800])).status_code == 200
    assert client.post("/api/fit", json={"source": "x" * limits.REQUEST_BYTES}).status_code == 413


def test_only_the_latest_uploads_are_kept(client):
    keys = [client.post("/api/upload", content=TABLE).json()["key"] for _ in range(limits.KEPT_UPLOADS + 1)]
    assert [client.post("/api/fit", json={"source": key}).status_code for key in keys[:2]] == [422, 200]


def test_work_is_capped(ask, monkeypatch):
    many = "x,y\n" + "".join(f"{i},{i % 7}\n" for i in range(20_000))
    waves = " + ".join(f"a{i}*sin(w{i}*x)" for i in range(7))
    assert "14 parameters" in ask(TABLE, model=waves).json()["error"]
    assert "steps" in ask(TABLE, "descend", steps=limits.STEPS + 1).json()["error"]
    assert "models" in ask(TABLE, "compare", models=["line"] * 50).json()["error"]
    assert "more work" in ask(many, "descend", method="sgd", steps=5000).json()["error"]
    monkeypatch.setattr(limits, "ROWS", 15_000)
    assert "too large for the page" in ask(many).json()["error"]


def test_many_rows_are_thinned_for_drawing_only(ask, rng):
    x = np.arange(30_000.0)
    y = (2 * x + rng.normal(0, 50, len(x))).round(2)
    page = ask("x,y\n" + "".join(f"{a},{b}\n" for a, b in zip(x, y, strict=True))).json()
    points = page["chart"]["panels"][0]["marks"][0]
    assert len(points["x"]) <= 5000
    assert "of 30,000 rows" in points["label"]
    assert [(part["role"], part["text"]) for part in page["sections"]["equation"]] == [
        ("equation", sw.fit(x=x, y=y).equation)
    ]


def test_a_row_that_cannot_be_read_can_be_left_out(ask):
    table = TABLE.replace("\n3,", "\n3,<").encode()
    failed = ask(table).json()
    assert "5" in failed["error"]
    assert [column["name"] for column in failed["columns"]] == ["t (s)", "signal", "s"]
    assert ask(table, exclude=[5]).status_code == 200


@pytest.mark.parametrize(
    ("view", "choices"),
    [
        ("fit", {"model": "decay", "sigma": "s", "fixed": {"c": "1"}, "bounds": {"k": ["0", ""]}, "exclude": [4]}),
        ("fit", {"model": "-a*t + b", "x_range": ["1", ""], "predict": ["2"], "invert": ["3"], "derive": ["a/b"]}),
        ("fit", {"model": "linear", "x": ["t (s)"], "y": "signal", "loss": "huber", "reading": {"decimal": "."}}),
        ("fit", {"weights": "s", "predict": ["-2"], "new_reading": "0.5", "profile": True}),
        ("compare", {"models": ["line", "a/(1 + x)"], "weights": "1/y"}),
        ("descend", {"method": "momentum", "rate": "0.01", "descent_start": {"slope": "-1"}, "steps": 30}),
        ("compare", {"models": ["line", "decay"], "loss": "huber", "fixed": {"c": "1", "width": "2"}}),
        ("compare", {"models": ["line", "decay"], "sigma": "s", "sigma_x": "0.1"}),
        ("descend", {"model": "decay", "weights": "s", "fixed": {"a": "5"}, "exclude": [4], "x_range": ["1", ""]}),
    ],
)
def test_the_command_and_the_python_reproduce_the_page(ask, command, tmp_path, monkeypatch, view, choices):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my data.csv").write_text(TABLE)
    recipe, saved = ask(TABLE, view, **choices).json()["recipe"], ask(TABLE, f"{view}/json", **choices).json()
    printed = json.loads(command(*shlex.split(recipe["command"])[1:], "--json")[1])
    exec(recipe["python"], names := {})
    assert names["result"].saved() == saved
    for key in ("equation", "rss", "n", "predictions", "inversions", "derived", "table", "path"):
        assert printed.get(key) == saved.get(key)


def test_the_command_serves_the_named_file_on_loopback():
    command = [sys.executable, "-m", "slopewise", "app", sw.example(), "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                source = client.get("api/start").json()["source"]["key"]
                assert (
                    "heat = 283.5*mass" in client.post("api/fit/txt", json={"source": source, "model": "origin"}).text
                )
        finally:
            process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
        assert process.communicate(timeout=60)[1] == ""


def test_what_keeps_it_from_starting_is_a_clear_error(command, monkeypatch):
    with listener(0) as taken:
        code, _, err = command("app", "--no-browser", "--port", taken.getsockname()[1])
    assert (code, "Choose another with --port" in err) == (2, True)
    code, _, err = command("app", "absent.csv", "--no-browser")
    assert (code, "There is no file" in err) == (2, True)
    monkeypatch.setattr(import_module("slopewise.cli.serve"), "find_spec", lambda name: None)
    code, _, err = command("app")
    assert (code, ".[app]" in err) == (2, True)


def test_several_responses_are_fitted_and_predicted(ask):
    page = ask(TABLE, model="signal = a*exp(-t/tau) + c; s = d + 0*t", predict=["2"]).json()
    assert page["columns_used"]["x"] == ["t (s)"]
    assert not page["errors"]
    assert "predicted signal" in json.dumps(page)


@pytest.mark.parametrize("model", ["dA/dt = -k*A", "dA/dt = -k*A; dB/dt = k*A; B(0) = 0"])
def test_differential_equations_are_fitted(ask, model):
    table = "t,A,B\n0,8.1,0.1\n1,3.9,4.1\n2,2.1,5.9\n3,0.9,7.1\n4,0.6,7.4\n5,0.2,7.8\n"
    answer = ask(table, model=model, x=["t"], y="A")
    assert answer.status_code == 200
    assert "dA/dt = -0." in answer.text
