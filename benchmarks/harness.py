"""Time Slopewise beside its peers, each workload in a fresh process."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import slopewise as sw

_SECONDS = 1.5  # spent on repeats of one call
_STATUS = Path("/proc/self/status")


class Peer(NamedTuple):
    name: str
    run: Callable[[Any], Any]
    target: float | None = None
    """The least that its time over ours should be."""


class Case(NamedTuple):
    name: str
    make: Callable[[], Any]
    ours: Callable[[Any], Any]
    peers: Sequence[Peer] = ()
    agree: Callable[[Any, Any], bool] | None = None


def measured(module: str, case: Case) -> dict[str, Any]:
    env = {name: value for name, value in os.environ.items() if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    command = [sys.executable, "-m", __name__, module, case.name]
    return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])


def _measure(case: Case) -> dict[str, Any]:
    data = case.make()
    before = _restart_peak()
    with _like_for_like() if case.peers else nullcontext():
        first, answer = _once(case.ours, data)
        result = {"first": first, "memory": before and _kilobytes("VmHWM") - before, "warm": _warm(case.ours, data)}
    result["default"] = _warm(case.ours, data) if case.peers else None
    peers = {}
    for peer in case.peers:
        try:
            seconds, theirs = _once(peer.run, data)
        except (ImportError, FileNotFoundError):  # an optional peer that is not installed
            continue
        if case.agree and not case.agree(answer, theirs):
            raise SystemExit(f"{case.name}: {peer.name} disagrees with Slopewise.")
        peers[peer.name] = seconds if seconds > 5 * _SECONDS else _warm(peer.run, data)
    return result | {"peers": peers}


def _like_for_like() -> AbstractContextManager[Any]:
    """Peers do not check their residuals."""
    return patch.multiple(sw, **{verb: partial(getattr(sw, verb), errors="textbook") for verb in ("fit", "fit_each")})


def _once(run: Callable[[Any], Any], data: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    answer = run(data)
    return time.perf_counter() - began, answer


def _warm(run: Callable[[Any], Any], data: Any) -> float:
    """The median of the later half of the calls, by when whatever loads on demand has loaded."""
    time.sleep(0.3)  # lets another library's spinning threads rest
    times: list[float] = []
    while len(times) < 3 or sum(times) - max(times) < _SECONDS * (1 + (len(times) < 8)):
        times.append(_once(run, data)[0])
    return statistics.median(times[len(times) // 2 :])


def _restart_peak() -> int | None:
    if not _STATUS.exists():
        return None
    _STATUS.with_name("clear_refs").write_text("5")
    return _kilobytes("VmRSS")


def _kilobytes(field: str) -> int:
    return int(re.search(rf"{field}:\s*(\d+)", _STATUS.read_text())[1])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(_measure(next(case for case in import_module(sys.argv[1]).CASES if case.name == sys.argv[2]))))
