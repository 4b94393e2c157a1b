"""Each published table, as a header and then its rows."""

import statistics
import time
import warnings
from functools import partial
from importlib import import_module

import slopewise as sw
from benchmarks import (
    breaks,
    categories,
    coverage,
    harness,
    hunt,
    nist,
    planted,
    questions,
    rates,
    redraw,
    responses,
    scatter,
    spectra,
    travel,
)

_SEEDS = range(100, 120)


def duration(seconds):
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def timings(modules, only):
    yield "Workload", "Warm", "With default errors", "First call", "Added memory", "Peer", "Its time", "Ratio", "Target"
    for module in (f"benchmarks.{name}_cases" for name in modules):
        for case in (case for case in import_module(module).CASES if only in case.name):
            result = harness.measured(module, case)
            memory = f"{result['memory'] / 1024:.0f} MB" if result["memory"] and "command" not in case.name else ""
            default = duration(result["default"]) if result["default"] else ""
            ours = [case.name, duration(result["warm"]), default, duration(result["first"]), memory]
            for peer in (peer for peer in case.peers if peer.name in result["peers"]):
                ratio = (seconds := result["peers"][peer.name]) / result["warm"]
                target = f"{peer.target:g}{', **missed**' * (ratio < peer.target)}" if peer.target else ""
                yield *ours, peer.name, duration(seconds), f"{float(f'{ratio:.3g}'):g}", target
                ours = [""] * 5
            if ours[0]:
                yield *ours, "", "", "", ""


def _timed(*args, **options):
    with warnings.catch_warnings(action="ignore", category=sw.FitWarning):
        began = time.perf_counter()
        return sw.fit(*args, **options), time.perf_counter() - began


def nist_linear(only):
    yield "Set", "Coefficients", "Best possible in float64", "Standard errors"
    for name, problem in nist.problems("linear").items():
        fit = sw.fit(nist.table("linear", name), problem["formula"], errors="textbook")
        errors = f"{nist.worst_digits(fit.stderr, problem, 'stderr'):.1f}" if float(problem["rss"]) else "zero"
        yield name, f"{nist.worst_digits(fit.params, problem):.1f}", f"{problem['float64_digits']:.1f}", errors


def nist_nonlinear(only):
    yield "Measure", "Result"
    digits, errors, reached, times = [], [], 0, []
    for name, problem in nist.problems("nonlinear").items():
        table, formula = nist.table("nonlinear", name), problem["formula"]
        for start in problem["starts"]:
            fit = sw.fit(table, formula, start=start, errors="textbook")
            digits.append(min(nist.worst_digits(fit.params, problem), 11))
            errors += [nist.worst_digits(fit.stderr, problem, "stderr")] * (name != "Lanczos1")
        fit, seconds = _timed(table, formula)
        reached += fit.rss <= float(problem["rss"]) * (1 + 1e-7) + 1e-24
        times.append(seconds)
    if times:
        yield (
            f"Digits in {len(digits)} runs from the given starts",
            f"mean {statistics.mean(digits):.2f}, worst {min(digits):.2f}",
        )
        yield "Digits of their standard errors, Lanczos1 aside", f"worst {min(errors):.1f}"
        yield "Certified residual sum reached with no start", f"{reached} of {len(times)}"
        yield "Time with no start", f"median {duration(statistics.median(times))}, worst {duration(max(times))}"


def search(only):
    yield "Measure", "Result"
    missed, times = {}, []
    for family in (family for family in planted.FAMILIES if only in family):
        for problem in (planted.plant(family, seed) for seed in _SEEDS):
            try:
                fit, seconds = _timed(problem.columns, problem.formula)
            except sw.FitError:
                fit, seconds = None, float("nan")
            times.append(seconds)
            if fit is None or fit.rss > planted.reference_rss(problem) * (1 + 1e-4):
                missed[family] = missed.get(family, 0) + 1
    solved, done = len(times) - sum(missed.values()), [seconds for seconds in times if seconds == seconds]
    yield "Solved", f"{solved:,} of {len(times):,} ({solved / len(times):.1%})"
    yield f"Misses, of {len(_SEEDS)} each", ", ".join(f"{name} {count}" for name, count in missed.items()) or "none"
    yield "Time", f"median {duration(statistics.median(done))}, worst {duration(max(done))}"


def linear_intervals(only):
    yield "Model", "Parameters", "Confidence band", "Prediction band", "Inverse"
    for model in coverage.LINEAR:
        yield f"`{model}`", *(f"{share:.1%}" for share in coverage.linear_coverage(model, 4000).values())


def curve_intervals(only):
    yield "Curve", "Profile", "Symmetric"
    for case in coverage.CURVES:
        shares = coverage.curve_coverage(case, 1500)
        yield case, *(", ".join(f"{name} {both[i]:.1%}" for name, both in shares.items()) for i in (0, 1))


def scatter_intervals(only):
    yield "Scatter", "Rows", "Curve", "Runs", "Default", "Textbook", "Width", "Switched"
    for kind, noise in scatter.SCATTERS.items():
        for name, design in scatter.DESIGNS.items():
            if only in f"{kind} {name}":
                runs = scatter.runs_for(design, noise)
                found = scatter.coverage(design, noise, runs)
                held = f"{found.default:.1%} ({found.worst:.1%})", f"{found.textbook:.1%}"
                width = f"{found.width:.2f} ({found.widest:.2f})".replace("inf", "open")
                yield kind, str(noise.rows), name, f"{runs:,}", *held, width, f"{found.switched:.1%}"


def notes(only):
    yield "Data", "Note", "Share of fits"
    for model, options in (("line", {}), ("line", {"sigma": 0.1}), ("poly2", {}), ("decay", {})):
        yield (
            f"correct `{model}`{' with `sigma`' * bool(options)}",
            "any",
            f"{coverage.false_alarms(model, 3000, **options):.1%}",
        )
    faults = ("a bend four sigma deep", "scatter in step with x, over a 20-fold range", "one point 7 sigma off")
    for fault, code in zip(faults, coverage.FAULTS, strict=True):
        yield fault, f"`{code}`", f"{coverage.detections(code, 2000):.1%}"


TABLES = {
    "speed": partial(timings, ["fit", "descent"]),
    "width": partial(timings, ["width"]),
    "redraw": redraw.table,
    "travel": travel.table,
    "nist-linear": nist_linear,
    "nist-nonlinear": nist_nonlinear,
    "search": search,
    "hunt": hunt.table,
    "categories": categories.table,
    "breaks": breaks.table,
    "spectra": spectra.table,
    "responses": responses.table,
    "rates": rates.table,
    "linear-intervals": linear_intervals,
    "curve-intervals": curve_intervals,
    "scatter-intervals": scatter_intervals,
    "differ": questions.table,
    "notes": notes,
}
