"""Every option, with every verb, on every kind of storage: the answer is SciPy's or ODRPACK's, or a refusal by name."""

from functools import cache
from itertools import product

import dask
import dask.dataframe as dd
import numpy as np
import odrpack
import polars as pl
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy.optimize import least_squares
from scipy.stats import norm

import slopewise as sw
from slopewise.data import summary as summary
from slopewise.data import tables
from slopewise.files.formats import text

pytestmark = pytest.mark.filterwarnings("ignore::slopewise.FitWarning")

CURVES = {"line": lambda x, slope, intercept: slope * x + intercept, "decay": lambda x, a, k, c: a * np.exp(-k * x) + c}
TRUTH = {"line": {"slope": 0.8, "intercept": 2.0}, "decay": {"a": 5.0, "k": 0.7, "c": 2.0}}
FORMULAS = {"line": "slope*x + intercept", "decay": "a*exp(-k*x) + c"}
SHARED = {"line": "slope", "decay": "k"}
ROWS, WILD_ROWS = 60, [6, 31]
STORAGES = ["arrays", "dict", "pandas", "polars", "csv", "stream", "dask"]


def options_for(model):
    level = list(TRUTH[model])[-1]
    return {
        "plain": {},
        "sigma": {"sigma": "s"},
        "sigma_x": {"sigma": "s", "sigma_x": 0.05},
        "weights": {"weights": "w"},
        "weights of the fit": {"weights": "1/y^2"},
        "huber": {"loss": "huber"},
        "start": {"start": {name: 1.2 * value for name, value in TRUTH[model].items()}},
        "fixed": {"fixed": {level: 2.1}},
        "idle bounds": {"bounds": {level: (0, 10)}},
        "bounds that hold": {"bounds": {level: (2.4, 10)}},
        "exclude": {"exclude": WILD_ROWS},
        "x_range": {"x_range": (0.5, 5)},
        "left side": {"model": f"sqrt(y) = {FORMULAS[model]}", "sigma": "s"},
    }


OPTIONS = list(options_for("line"))
FITTING = ["fit", "fit_each", "shared", "compare", "descend"]
BOUNDS = ["idle bounds", "bounds that hold"]
REFUSED = [
    # verbs, options, storages, and the name that the error must hold
    ([*FITTING, "classify"], ["exclude"], ["dask"], "exclude"),
    (["shared"], OPTIONS, ["stream", "dask"], "shared"),
    (["shared", "descend", "classify"], ["sigma_x"], STORAGES, "sigma_x"),
    (["shared", "descend", "classify"], ["huber"], STORAGES, "loss"),
    (["descend", "classify"], ["weights of the fit"], STORAGES, "weights"),
    (["descend", "classify"], BOUNDS, STORAGES, "bounds"),
    (["classify"], ["sigma"], STORAGES, "sigma"),
    (["classify"], ["weights"], STORAGES, "weights"),
    (["classify"], ["start"], STORAGES, "start"),
    (["classify"], ["fixed"], STORAGES, "fixed"),
    (["classify"], ["left side"], STORAGES, "model"),
]


def lookup(table, *cell):
    """The last entry of the first row whose other entries hold this cell."""
    return next((row[-1] for row in table if all(item in row[i] for i, item in enumerate(cell))), None)


@cache
def columns(model, squared=False):
    """Two interleaved groups, each with one wild row."""
    rng = np.random.default_rng(3)
    x, s, g = np.linspace(0, 6, ROWS), rng.uniform(0.05, 0.15, ROWS), np.arange(ROWS) % 2
    y = CURVES[model](x, *TRUTH[model].values()) * (1 + 0.03 * g) + rng.normal(0, s)
    y[WILD_ROWS] += 0.7
    return {"x": x, "y": y**2 if squared else y, "s": s, "w": rng.uniform(0.5, 4, ROWS), "g": g}


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Gives a verb's `data` and options, for these columns in this storage."""

    def stored(storage, data, options):
        options = {"x": "x", "y": "y"} | options
        if storage == "arrays":
            return None, {k: data.get(v, v) if isinstance(v, str) else v for k, v in options.items()}
        frame = pl.DataFrame(data)
        if storage in ("dict", "pandas", "polars"):
            return {"dict": lambda: data, "pandas": frame.to_pandas, "polars": lambda: frame}[storage](), options
        if storage == "dask":
            return dd.from_pandas(frame.to_pandas(), npartitions=2), options
        if storage == "stream":
            monkeypatch.setattr(tables, "LOAD_BYTES", 100)
            monkeypatch.setattr(text, "WHOLE_BYTES", 100)
            monkeypatch.setattr(summary, "sample_size", lambda block: ROWS // 2)  # or one pass would keep every row
        frame.write_csv(tmp_path / "rows.csv")
        lines = {"exclude": [row + 2 for row in options["exclude"]]} if "exclude" in options else {}
        return tmp_path / "rows.csv", options | lines

    with dask.config.set(scheduler="synchronous"):
        yield stored


@cache
def oracle(model, option, groups, shared=None):
    """Values and standard errors, one dict for each of `groups`, which are fitted together. None is every row."""
    options, data = options_for(model)[option], columns(model, option == "left side")
    low, high = options.get("x_range", (-np.inf, np.inf))
    used = ~np.isin(np.arange(ROWS), options.get("exclude", [])) & (low <= data["x"]) & (data["x"] <= high)
    used &= np.isin(data["g"], groups) if groups else True
    x, y, s, w, g = (column[used] for column in data.values())
    if option == "sigma_x":
        start = list(TRUTH[model].values())
        weights = {"weight_x": options["sigma_x"] ** -2, "weight_y": s**-2}
        found = odrpack.odr_fit(lambda x, b: CURVES[model](x, *b), x, y, start, **weights, sstol=1e-14, partol=1e-14)
        return [dict(zip(TRUTH[model], zip(found.beta, np.diag(found.cov_beta) ** 0.5, strict=True), strict=True))]
    if option == "left side":
        y, s = np.sqrt(y), s / (2 * np.sqrt(y))
    held = options.get("fixed", {})
    labels = groups or (0,)
    owner = g if groups else np.zeros(len(g))
    keys = [[(name, None if name == shared else label) for name in TRUTH[model]] for label in labels]
    free = list(dict.fromkeys(key for own in keys for key in own if key[0] not in held))

    def curve(theta):
        values = dict(zip(free, theta, strict=True))
        curves = [CURVES[model](x, *(values.get(key, held.get(key[0])) for key in own)) for own in keys]
        return np.select([owner == label for label in labels], curves)

    box = np.transpose([options.get("bounds", {}).get(name, (-np.inf, np.inf)) for name, _ in free])
    theta = np.clip([TRUTH[model][name] for name, _ in free], *box)
    factors = 1 / s if "sigma" in options else np.sqrt(w) if option == "weights" else np.ones(len(y))
    loss = {}
    for _ in range(30 if option in ("huber", "weights of the fit") else 1):
        if option == "weights of the fit":
            factors = 1 / curve(theta)
        if option == "huber":
            loss = {"loss": "huber", "f_scale": 1.345 * np.median(np.abs(y - curve(theta))) / norm.ppf(0.75)}
        tight = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-12}
        found = least_squares(lambda t, f=factors: f * (y - curve(t)), theta, "3-point", box, **tight, **loss)
        theta = found.x
    inside = np.minimum(theta - box[0], box[1] - theta) > 1e-8
    assert inside.all() == (option != "bounds that hold")
    variance = 1 if "sigma" in options else found.fun @ found.fun / (len(y) - inside.sum())
    errors = np.full(len(free), np.nan)
    errors[inside] = np.sqrt(variance * np.diag(np.linalg.inv((found.jac.T @ found.jac)[np.ix_(inside, inside)])))
    estimates = dict(zip(free, zip(theta, errors, strict=True), strict=True))
    return [{key[0]: estimates.get(key) or (held[key[0]], 0) for key in own} for own in keys]


def expected_of(verb, model, option):
    if verb == "fit_each":
        return [*oracle(model, option, (0,)), *oracle(model, option, (1,))]
    return oracle(model, option, (0, 1), SHARED[model]) if verb == "shared" else oracle(model, option, None)


def answers_of(verb, data, options, model):
    """Each curve's parameters and their standard errors."""
    if verb in ("fit_each", "shared"):
        rows = sw.fit_each(data, **options, shared=SHARED[model] if verb == "shared" else ()).table.to_dicts()
        return [({k: row[k] for k in TRUTH[model]}, {k: row.get(f"{k}_stderr") for k in TRUTH[model]}) for row in rows]
    if verb == "descend":
        descent = sw.descend(data, **options)
        assert descent.status == "converged"
        return [(descent.params, descent.exact.stderr)]
    if verb == "compare":
        name = options.pop("model")
        rival = "origin" if name in CURVES else "sqrt(y) = b*x"
        fit = sw.compare(data, [name, rival], **options).fits[name]
    else:
        fit = sw.fit(data, **options)
    return [(fit.params, fit.stderr)]


def cells(models, verbs):
    return list(product(models, verbs, OPTIONS, STORAGES))


def test_the_stream_and_the_cluster_are_not_loaded(store):
    for storage in "dask", "stream":
        data, options = store(storage, columns("line"), {})
        fit = sw.fit(data, **options)
        assert fit.solution.data.unfiltered() is None
    assert fit.solution.data.in_fixed_order


@pytest.mark.parametrize(("model", "verb", "option", "storage"), list(cells(CURVES, FITTING)))
def test_a_cell_agrees_with_its_oracle_or_is_refused_by_name(store, model, verb, option, storage):
    by = {"by": "g"} if verb in ("fit_each", "shared") else {}
    data, options = store(storage, columns(model, option == "left side"), options_for(model)[option] | by)
    options = {"model": model, "errors": "textbook"} | options
    if name := lookup(REFUSED, verb, option, storage):
        with pytest.raises(sw.InputError, match=name):
            answers_of(verb, data, options, model)
        return
    answers = answers_of(verb, data, options, model)
    for (params, stderr), expected in zip(answers, expected_of(verb, model, option), strict=True):
        assert params == approx({name: value for name, (value, _) in expected.items()}, rel=1e-5)
        if option != "huber":  # its errors are Huber's own, which SciPy does not give
            errors = {name: error for name, (_, error) in expected.items() if error > 0}
            assert {name: stderr[name] for name in errors} == approx(errors, rel=1e-3)


@pytest.mark.parametrize(("model", "verb", "option", "storage"), list(cells(["line"], ["classify"])))
def test_a_classifier_agrees_with_statsmodels_or_is_refused_by_name(store, model, verb, option, storage):
    data = columns(model)
    data = data | {"y": (data["y"] + 3 * np.sin(40 * data["x"]) > 4.4).astype(int)}
    asked = options_for(model)[option]
    source, options = store(storage, data, asked)
    if name := lookup(REFUSED, verb, option, storage):
        with pytest.raises(sw.InputError, match=name):
            sw.classify(source, **options)
        return
    low, high = asked.get("x_range", (-np.inf, np.inf))
    used = ~np.isin(np.arange(ROWS), asked.get("exclude", [])) & (low <= data["x"]) & (data["x"] <= high)
    expected = sm.Logit(data["y"][used], sm.add_constant(data["x"][used])).fit(disp=False)
    (params,) = sw.classify(source, **options).params.values()
    assert [params["intercept"], params["x"]] == approx(expected.params, rel=1e-6)
