import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import slopewise as sw
from slopewise.algebra import compiled

PRELUDE = """
import os, sys, numpy as np, slopewise as sw
from slopewise.algebra import compiled
x = np.random.default_rng(0).random((600_000, 3))
def grouped():
    data = {"g": ["a", "b "] * 300_000, "x": x[:, 0], "y": 2 * x[:, 0]}
    slopes = sw.fit_each(data, by="g").table["slope"][1], sw.fit(data, "linear").params["x"]
    return np.round(slopes, 9).tolist()
def slope():
    return round(sw.fit(model="linear", x=x, y=x @ [1, 2, 3]).params["x2"], 9)
"""


def python(script, **options):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120, **options)


def test_threads_get_their_own_answers(rng, monkeypatch):
    monkeypatch.setattr(compiled, "_wanted", True)
    x = rng.random(600_000)

    def rates(k):
        curve = sw.fit(model="exp", x=x[: 200 if k % 2 else None], y=np.exp(k * x[: 200 if k % 2 else None]))
        return curve.params["b"], sw.fit(model="poly2", x=x, y=k * x**2).params["c2"]

    with ThreadPoolExecutor(6) as pool:
        assert np.array(list(pool.map(rates, range(1, 7)))).T == pytest.approx(np.tile(range(1, 7), (2, 1)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_can_fit():
    script = (
        "compiled.could_have_saved(60); slope(); grouped(); import polars as pl, signal; pl.Series(x[:, 0]).sort()\n"
    )
    script += "if os.fork() == 0:\n    signal.alarm(60); print(slope(), *grouped(), flush=True); os._exit(0)\nos.wait()"
    assert python(PRELUDE + script).stdout == "2.0 2.0 2.0\n"


def test_an_install_with_no_place_for_a_cache(tmp_path):
    """Permissions do not stop root, so files stand where the cache folders would go."""
    shutil.copytree(Path(sw.__file__).parent, tmp_path / "slopewise", ignore=shutil.ignore_patterns("__pycache__"))
    (blocked := tmp_path / "slopewise" / "algebra" / "__pycache__").touch()
    env = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    done = python(PRELUDE + "compiled.could_have_saved(60); print(slope(), sw.__file__)", cwd=tmp_path, env=env)
    assert done.stdout.startswith(f"2.0 {tmp_path}"), done.stderr


def test_a_line_from_the_command_loads_nothing_heavy():
    script = (
        "import atexit, sys, slopewise.cli as c; atexit.register(lambda: print(*sys.modules)); c.main(sys.argv[1:])"
    )
    loaded = python(script.replace("sys.argv[1:]", repr(["fit", str(sw.example())]))).stdout.split()
    assert "slopewise.files" in loaded
    assert not {"numba", "matplotlib", "sympy", "pandas", "polars", "scipy.stats", "dask"} & set(loaded)


@pytest.mark.parametrize("fault", ["sys.modules['numba'] = None", "os.environ['NUMBA_DISABLE_JIT'] = '1'"])
def test_numpy_carries_on_without_numba(fault):
    descent = "round(sw.descend(x=x[:50, 0], y=2 * x[:50, 0], method='sgd').params['slope'], 2)"
    done = python(PRELUDE + f"{fault}; compiled.could_have_saved(60); print(slope(), {descent})")
    assert done.stdout == "2.0 2.0\n", done.stderr


def test_a_local_cluster_needs_no_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import slopewise as sw\n"
        "def through_origin(x, a):\n    return a * x\n"
        "print('started')\n"
        "there, here = (sw.fit(sw.example(), through_origin, scheduler=s).params['a'] for s in ('local', None))\n"
        "print(round(there / here, 6))\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("started\n1.0\n", "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no device that is always full")
@pytest.mark.parametrize("args", [["fit", sw.example()], ["example"], ["--help"]])
def test_a_full_disk_on_standard_output_is_a_clear_error(args):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "slopewise", *args], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 2
    [message] = done.stderr.splitlines()
    assert message.startswith("Error: Cannot write the output: No space left")
