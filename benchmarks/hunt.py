"""The hunt for wrong answers that look like success: random problems against SciPy started at the planted answer.

`python -m benchmarks.hunt COUNT [FIRST_SEED] [--groups | --shared]` lists each miss, with its seed.
"""

import re
import secrets
import statistics
import sys
import time
import warnings
from collections import Counter
from multiprocessing import Pool
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import slopewise as sw
from benchmarks import grammar, planted

RIGHT, FLAGGED, REFUSED, WARNED, SILENT = OUTCOMES = (
    "Right",
    "Right, with a warning",
    "Refused",
    "Short of the minimum, with a warning",
    "Silently wrong",
)
_SAME = 1e-4  # residual sums this close are one minimum
_LIMIT = 3.84  # residual variances: the 95% limit
_CURVES = 6


class Outcome(NamedTuple):
    seed: int
    verdict: str
    seconds: float
    detail: str = ""


def _rss(problem, params):
    """Worked out here, from the reported values alone."""
    residuals = problem.columns["y"] - problem.curve(params)
    return residuals @ residuals


def _reaches(fit, rss, least):
    """A minimum that was preferred to one with a pole counts, if that one is named and lies within the limit."""
    gave_way = any(note.code == "rival_solution" and "pole" in note.message for note in fit.notes)
    return rss <= least * (1 + _SAME + gave_way * _LIMIT / fit.dof)


def single(seed, most_rows=grammar.MOST_ROWS):
    problem, options, _, _ = grammar.draw(seed, most_rows)
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=sw.FitWarning):
        try:
            fit = sw.fit(problem.columns, problem.formula, **options)
        except (sw.FitError, sw.InputError) as error:
            return Outcome(seed, REFUSED, time.perf_counter() - began, str(error))
    seconds, codes = time.perf_counter() - began, " ".join(note.code for note in fit.warnings)
    rss, least = _rss(problem, fit.params), planted.reference_rss(problem, **options)
    if _reaches(fit, rss, least) and _within(fit.params, options):
        return Outcome(seed, FLAGGED if codes else RIGHT, seconds, codes)
    return Outcome(seed, WARNED if codes else SILENT, seconds, f"{codes} rss {rss / least:.5g} times SciPy's")


def _within(params, options):
    held = {name: (value, value) for name, value in options.get("fixed", {}).items()}
    return all(
        (low is None or low <= params[name]) and (high is None or params[name] <= high)
        for name, (low, high) in (options.get("bounds", {}) | held).items()
    )


def grouped(seed, curves=_CURVES):
    """One outcome for each curve of a `fit_each`, judged against `fit` on that curve alone."""
    problem, options, noise, _ = grammar.draw(seed, _MOST_ROWS[grouped])
    rng, x = np.random.default_rng(seed), problem.columns["x"]
    scattered = [{k: v * rng.uniform(0.8, 1.2) for k, v in problem.truth.items()} for _ in range(curves)]
    ys = [problem.curve(truth | options.get("fixed", {})) + noise * rng.normal(size=len(x)) for truth in scattered]
    ys = [y for y in ys if np.isfinite(y).all()] or [problem.columns["y"]]
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=sw.FitWarning):
        table = sw.fit_each(model=problem.formula, x=x, y=np.transpose(ys), **options).table
        seconds = (time.perf_counter() - began) / len(ys)
        rows = zip(table.iter_rows(named=True), ys, strict=True)
        return [_against_alone(seed, seconds, problem._replace(columns={"x": x, "y": y}), options, r) for r, y in rows]


def _against_alone(seed, seconds, problem, options, row):
    ok, status = row["status"] == "ok", f"curve {row['curve']}: {row['status'][:40]}"
    try:
        alone = sw.fit(problem.columns, problem.formula, **options)
    except (sw.FitError, sw.InputError):
        alone = None
    if row["rss"] is None:
        return Outcome(seed, REFUSED, seconds, status + ("" if alone else " (alone too)"))
    params = {name: row[name] for name in problem.truth}
    if alone is None:
        return Outcome(seed, SILENT if ok else WARNED, seconds, f"{status}; refused alone")
    if None not in params.values() and (ratio := _rss(problem, params) / alone.rss) <= 1 + _SAME:
        return Outcome(seed, RIGHT if ok else FLAGGED, seconds, status)
    return Outcome(seed, SILENT if ok else WARNED, seconds, f"{status}; rss {ratio:.5g} times that alone")


def shared(seed, curves=3):
    """A `fit_each` with one parameter shared, against SciPy on all the curves at once."""
    problem, options, noise, _ = grammar.draw(seed, _MOST_ROWS[shared])
    rng, x, fixed = np.random.default_rng(seed), problem.columns["x"], options.get("fixed", {})
    common = str(rng.choice([name for name in problem.truth if name not in fixed]))
    own = [name for name in problem.truth if name != common and name not in fixed]

    def name_in(curve, name):
        return f"{name}_{curve}" if name in own else name

    def formula_of(curve):
        return re.sub(r"\w+", lambda word: name_in(curve, word[0]), problem.formula)

    truth = {
        name_in(i, k): v * rng.uniform(0.9, 1.1) ** (k in own) for i in range(curves) for k, v in problem.truth.items()
    }
    bounds = {name_in(i, name): ends for i in range(curves) for name, ends in options.get("bounds", {}).items()}
    stacked = planted.Planted(
        f"stack([{', '.join(map(formula_of, range(curves)))}])", {"x": x, "stack": np.concatenate}, truth
    )
    y = stacked.columns["y"] = stacked.curve(truth) + noise * rng.normal(size=curves * len(x))
    if not np.isfinite(y).all():
        return []
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=sw.FitWarning):
        try:
            table = sw.fit_each(model=problem.formula, x=x, y=y.reshape(curves, -1).T, shared=common, **options).table
        except (sw.FitError, sw.InputError) as error:
            return [Outcome(seed, REFUSED, time.perf_counter() - began, f"{common}: {error}")]
    seconds, ok = time.perf_counter() - began, set(table["status"]) == {"ok"}
    params = {name_in(i, name): table[name][i] for i in range(curves) for name in problem.truth}
    ratio = _rss(stacked, params) / planted.reference_rss(stacked, fixed, bounds)
    verdict = (RIGHT if ok else FLAGGED) if ratio <= 1 + _SAME else SILENT if ok else WARNED
    return [Outcome(seed, verdict, seconds, f"{common}: rss {ratio:.5g} times SciPy's")]


_MOST_ROWS = {single: grammar.MOST_ROWS, grouped: 300, shared: 100}


def run(task, seeds):
    with Pool(initializer=threadpool_limits, initargs=(1,)) as pool:
        for outcome in pool.imap(task, seeds, chunksize=4):
            yield from outcome if isinstance(outcome, list) else [outcome]


def table(only, count=5000):
    """On seeds that have never been used."""
    first = secrets.randbelow(10**9)
    shares = ((single, 1), (grouped, 10), (shared, 10))
    columns = [list(run(task, range(first, first + count // share))) for task, share in shares]
    yield f"Outcome, from seed {first}", "`fit` against SciPy", "`fit_each` against `fit`", "`shared` against SciPy"
    for verdict in OUTCOMES:
        counts = [(sum(outcome.verdict == verdict for outcome in column), len(column)) for column in columns]
        yield verdict, *(f"{found:,} ({found / total:.2%})" for found, total in counts)


if __name__ == "__main__":
    task = grouped if "--groups" in sys.argv else shared if "--shared" in sys.argv else single
    count, first = [*(int(word) for word in sys.argv[1:] if word.isdigit()), secrets.randbelow(10**9)][:2]
    outcomes = []
    for outcome in run(task, range(first, first + count)):
        outcomes.append(outcome)
        if outcome.verdict not in (RIGHT, FLAGGED):
            drawn = grammar.draw(outcome.seed, _MOST_ROWS[task])
            rows = len(drawn.problem.columns["x"])
            print(
                outcome.seed,
                outcome.verdict,
                drawn.problem.formula,
                rows,
                *drawn.options,
                outcome.detail[:70],
                sep=" | ",
            )
    print(dict(Counter(outcome.verdict for outcome in outcomes)))
    times = [outcome.seconds for outcome in outcomes]
    print(f"median {statistics.median(times):.3f} s, mean {statistics.mean(times):.3f} s, worst {max(times):.1f} s")
