import numpy as np
import pytest

import slopewise as sw
from benchmarks.scatter import autoregressive


@pytest.mark.parametrize("options", [{}, {"weights": "1/x"}, {"noise": "poisson"}])
def test_each_curve_has_the_errors_of_its_own_fit(rng, options):
    curves = []
    for g, n in enumerate([8, 30, 30, 61, 120, 700] * 3):
        x = np.sort(rng.uniform(0.5, 10, n)).round(0 if g % 5 == 0 else 9)
        mean = 5 * x + 3
        errors = [rng.normal(size=n), autoregressive(rng, n, 0.8), rng.normal(0, 0.05 * mean)][g // 6]
        y = rng.poisson(mean * np.exp(0.3 * errors)) if "noise" in options else mean + errors
        curves.append(np.array([x, y, np.full(n, g)]))
    x, y, labels = rng.permutation(np.hstack(curves), axis=1)
    table = sw.fit_each({"x": x, "y": y, "g": labels.astype(int)}, x="x", y="y", by="g", **options).table
    alone = [sw.fit(x=curves[int(g)][0], y=curves[int(g)][1], **options) for g in table["g"]]
    assert len({fit.errors for fit in alone}) == 3
    assert list(table["slope_stderr"]) == pytest.approx([fit.stderr["slope"] for fit in alone], rel=1e-5)


@pytest.mark.parametrize("kind", ["proportional", "between groups", "serial"])
def test_a_shared_fit_has_the_errors_of_the_true_covariance(rng, kind):
    x, groups = np.tile(np.linspace(0.5, 10, 150), 4), np.arange(4).repeat(150)
    mean = 5 * x + 3 + 4 * groups
    sigma = {"proportional": 0.05 * mean, "between groups": np.array([1, 1, 2, 6])[groups], "serial": 1 + 0 * x}[kind]
    lags = np.abs(np.subtract.outer(np.arange(150), np.arange(150)))
    root = sigma[:, None] * np.kron(np.eye(4), np.linalg.cholesky((0.7 if kind == "serial" else 0.0) ** lags))
    truth = np.linalg.norm(np.linalg.pinv(np.column_stack([x, np.eye(4)[groups]])) @ root, axis=1)
    fits = sw.fit_each(
        {"x": x, "y": mean + root @ rng.normal(size=600), "g": groups}, x="x", y="y", by="g", shared="slope"
    )
    assert fits[0].errors == ("serial" if kind == "serial" else "uneven")
    assert fits[0].stderr["slope"] == pytest.approx(fits[3].stderr["slope"])
    quoted = [fits[0].stderr["slope"], *(fits[g].stderr["intercept"] for g in range(4))]
    assert quoted == pytest.approx(truth, rel=0.25)
