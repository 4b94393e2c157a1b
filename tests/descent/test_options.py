"""A descent has the rows and the loss of `fit`."""

import json

import numpy as np
import pytest
from pytest import approx

import slopewise as sw


@pytest.fixture
def data(rng):
    x, s = np.linspace(0, 6, 30), rng.uniform(0.02, 0.2, 30)
    return {"x": x, "y": 5 * np.exp(-0.7 * x) + 1 + rng.normal(0, s), "s": s}


@pytest.mark.parametrize("method", ["batch", "sgd", "momentum", "adam", "adaptive"])
@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("line", {"sigma": "s"}),
        ("poly2", {"weights": "1/s^2", "fixed": {"c1": -2}}),
        ("decay", {"weights": "1/s^2", "exclude": [3], "x_range": (None, 5)}),
        ("decay", {"sigma": "s", "fixed": {"a": 5}}),
        ("decay", {"fixed": {"k": 0.7}}),
    ],
)
def test_every_method_ends_on_the_same_fit(data, model, options, method):
    descent, fit = sw.descend(data, model, method=method, **options), sw.fit(data, model, **options)
    assert descent.status == "converged"
    for name, value in fit.params.items():
        assert abs(descent.params[name] - value) <= descent.rule.tolerance * fit.stderr[name]
    assert descent.costs[-1] == approx(fit.rss / (2 * fit.n), rel=1e-3)


@pytest.mark.parametrize(("method", "size"), [("batch", 1), ("sgd", 30)])
def test_a_weighted_step_with_a_fixed_parameter_is_the_textbook_one(data, method, size):
    x, y, w = data.values()
    descent = sw.descend(data, weights="s", fixed={"slope": -1}, rate=0.5, steps=1, method=method, batch_size=size)
    assert descent.path == approx(np.array([[-1, 0], [-1, 0.5 * np.mean(w * (y + x))]]))
    assert descent.costs[0] == approx(np.mean(w * (y + x) ** 2) / 2)
    assert descent.max_stable_rate == approx(2 / w.mean())


def test_the_map_is_of_the_weighted_cost_over_the_parameters_that_move(data, tmp_path):
    x, y, s = data.values()
    descent = sw.descend(data, "decay", sigma="s", fixed={"a": 5})
    k, c, costs = descent.cost_grid("k", "c", size=3)
    assert costs[2, 0] == approx(np.mean(((y - 5 * np.exp(-k[0] * x) - c[2]) / s) ** 2) / 2)
    assert descent.chart().panels[1].x_label == "k"
    assert descent.table["a"].unique().to_list() == [5]
    descent.save(tmp_path / "path.xlsx")
    with pytest.raises(sw.InputError, match="that move"):
        descent.over("a", "k")


def test_the_command_takes_the_same_options(command):
    flags = ["--weights", "1/mass", "--fixed", "intercept=0", "--exclude", 5, "--x-range", "3:"]
    code, out, _ = command("descend", sw.example(), *flags, "--json")
    expected = sw.descend(sw.example(), weights="1/mass", fixed={"intercept": 0}, exclude=[5], x_range=(3, None))
    assert (code, json.loads(out)) == (0, expected.to_dict())
