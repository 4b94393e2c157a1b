import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import slopewise as sw

CURVES = {
    "line": lambda x, u: u[0] * x + u[1],
    "poly3": lambda x, u: u[0] * x**3 + u[1],
    "decay": lambda x, u: 10 ** (6 * u[0]) * (np.exp(-x * 10 ** (u[1] - 0.7)) + u[2]),
    "gauss": lambda x, u: (1 + u[0]) * np.exp(-(((x - 1 - 8 * u[1]) / (0.5 + u[2])) ** 2)),
    "sine": lambda x, u: np.sin((1 + 4 * u[0]) * x + 6 * u[1]) + u[2],
    "sigmoid": lambda x, u: np.sign(u[0] - 0.3) / (1 + np.exp(-(1 + u[1]) * (x - 3 - 4 * u[2]))),
}


def ragged(rng, model, groups=12):
    frames = []
    for group in range(groups):
        x = rng.uniform(0, 10, rng.integers(40, 90))
        y = CURVES[model](x, rng.random(3))
        frames.append(pl.DataFrame({"well": f"w{group}", "x": x, "y": y + 0.02 * np.ptp(y) * rng.normal(size=len(x))}))
    return pl.concat(frames).sample(fraction=1, shuffle=True, seed=0)


def assert_as_alone(data, model, **options):
    fits = sw.fit_each(data, model, by="well", **options)
    for row in fits.table.iter_rows(named=True):
        alone = sw.fit(data.filter(well=row["well"]).drop("well"), model, **options)
        assert (row["status"], row["n"], row["rss"]) == ("ok", alone.n, approx(alone.rss))
        for name, error in alone.stderr.items():
            assert row[name] == approx(alone.params[name], abs=1e-4 * error)
            assert row[f"{name}_stderr"] == approx(error, rel=1e-4)
        assert fits[row["well"]].params == approx(alone.params)


@pytest.mark.parametrize("model", CURVES)
def test_each_group_ends_where_it_would_alone(rng, model):
    assert_as_alone(ragged(rng, model), model)


@pytest.mark.parametrize("model", ["line", "decay"])
@pytest.mark.parametrize(
    "options",
    [
        {"weights": "1/(1 + x)"},
        {"loss": "huber"},
        {"sigma": "1 + abs(y)"},
        {"sigma": 1, "sigma_x": 0.01},
        {"x_range": (0, 8)},
    ],
    ids=str,
)
def test_options_mean_what_they_do_alone(rng, model, options):
    assert_as_alone(ragged(rng, model, 4), model, **options)


def test_thousands_of_unlike_curves(rng):
    x, rates = np.linspace(0, 10, 50), 10 ** rng.uniform(-1, 0.8, 3000)
    y = rng.choice([-1, 1], 3000) * np.exp(-rates * x[:, None]) + rng.normal(0, 0.002, (50, 3000))
    table = sw.fit_each(None, "decay", x=x, y=y).table
    assert set(table["status"]) == {"ok"}
    assert ((table["k"] - rates).abs() < 6 * table["k_stderr"]).all()


def test_a_faulty_group_spoils_no_other(line):
    x, y = line["x"], line["y"]
    groups = {
        "good": (x, y, 1),
        "Too few rows": (x[:1], y[:1], 1),
        "constant": (0 * x, y, 1),
        "infinite": (x, np.r_[y[1:], np.inf], 1),
        "no rows": (x, y * np.nan, 1),
        "sigma is 0": (x, y, 0),
    }
    data = pd.concat(pd.DataFrame({"g": name, "x": x, "y": y, "s": s}) for name, (x, y, s) in groups.items())
    fits = sw.fit_each(data, by="g", sigma="s")
    for row in fits.table.iter_rows(named=True):
        assert (
            (row["status"], row["slope"]) == ("ok", approx(2.99761905))
            if row["g"] == "good"
            else row["g"] in row["status"]
        )
    with pytest.raises(sw.InputError, match="constant"):
        fits["constant"]
    assert "6 curves, 1 ok" in str(fits)


def test_a_blank_well_is_undetermined():
    x = np.arange(10.0)
    with pytest.warns(sw.FitWarning, match="blank"):
        fits = sw.fit_each({"t": x, "live": np.exp(-x / 3), "blank": 0 * x + 0.1}, "decay")
    assert [status[:12] for status in fits.table["status"]] == ["ok", "undetermined"]


def test_several_y_keep_their_names_and_order(line):
    data = {"t": line["x"], **{f"A{i} (V)": i * line["y"] for i in (2, 10, 1)}, "notes": list("abcdefgh")}
    fits = sw.fit_each(data, x="t", y="A2..A1")
    assert list(fits) == ["A2 (V)", "A10 (V)", "A1 (V)"]
    assert fits.table["slope"].to_list() == approx([2.99761905 * i for i in (2, 10, 1)])
    assert fits["A10 (V)"].equation.startswith("A10 = 29.9")


def test_a_matrix_with_its_own_sigmas(line, rng):
    y, sigma = line["y"][:, None] + rng.random((8, 3)), 1 + rng.random((8, 3))
    y[2, 1] = np.nan
    fits = sw.fit_each(None, x=line["x"], y=y, sigma=sigma)
    assert fits.table["slope_stderr"][1] == approx(sw.fit(x=line["x"], y=y[:, 1], sigma=sigma[:, 1]).stderr["slope"])
    assert fits.table["n"].to_list() == [8, 7, 8]
    with pytest.raises(sw.InputError, match="Transpose"):
        sw.fit_each(None, x=line["x"], y=y.T)


def test_two_keys_and_a_missing_label(line):
    data = {"n": [1, 1, 1, 2, 2, 2, 2, None], "day": list("aaabbbbb"), **line}
    fits = sw.fit_each(data, by=["n", "day"])
    assert fits[2, "b"].n == 4
    assert fits.table.columns[:2] == ["n_", "day"]
    assert fits.notes[0].code == "rows_skipped"


def test_groups_share_one_origin():
    years = np.r_[np.arange(2000.0, 2010), np.arange(2010.0, 2020)]
    fits = sw.fit_each({"g": years > 2009, "x": years, "y": np.exp(0.2 * (years - 2000))}, "exp", by="g")
    assert fits[False].origin == fits[True].origin == 2000
    assert fits.table["a"].to_list() == approx([1, 1])


def test_the_table_is_saved_with_labels_as_text(line, tmp_path):
    fits = sw.fit_each({"g": ["=1+1"] * 4 + ["b"] * 4, **line}, by="g")
    for name in ("a.csv", "a.parquet", "a.png"):
        fits.save(tmp_path / name)
    assert pl.read_parquet(tmp_path / "a.parquet").equals(fits.table)
    assert pl.read_csv(tmp_path / "a.csv")["g"].to_list() == ["'=1+1", "b"]


@pytest.mark.parametrize("shared", [(), ["k"]])
def test_runs_on_different_days_get_their_own_origins(rng, shared):
    t, day = np.tile(np.arange(0.0, 600, 20), 3), np.repeat([0, 1, 30], 30)
    y = (1 + day) * np.exp(-t / 100) + rng.normal(0, 0.01, 90)
    fits = sw.fit_each({"day": day, "x": 1.8e9 + 86_400 * day + t, "y": y}, "decay", by="day", shared=shared)
    plain = sw.fit_each({"day": day, "x": t, "y": y}, "decay", by="day", shared=shared).table
    assert fits.table.drop("origin").select(pl.selectors.float()).to_numpy() == approx(
        plain.select(pl.selectors.float()).to_numpy()
    )
    assert fits.table["origin"][2] == fits[30].origin == 1.8e9 + 86_400 * 30
    assert fits[30].residuals == approx(y[60:] - fits[30].predict(fits[30].origin + t[60:]))
