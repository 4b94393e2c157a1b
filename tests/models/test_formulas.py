import random
from contextlib import suppress

import numpy as np
import pytest
import sympy
from pytest import approx

import slopewise as sw
from slopewise.models import expression as e
from slopewise.models.curve import curve_of
from slopewise.models.operators import FUNCTIONS, RESERVED
from slopewise.models.parser import parse
from slopewise.models.printing import Notation


def bound(text):
    return e.rewrite(
        parse(text).right, lambda n: n if n.op != "name" else e.data(0) if n.value == "x" else e.param(n.value)
    )


def value_and_slope(expr):
    curve, x, theta = curve_of(expr, ("a",)), [np.array([0.7])], np.array([0.6])
    return curve.values(x, theta, 1)[0], curve.gradient(x, theta, 1)[0, 0]


def by_sympy(text):
    a, x = sympy.symbols("a x", real=True)
    names = {"a": a, "x": x, "log10": lambda u: sympy.log(u, 10), "log2": lambda u: sympy.log(u, 2)}
    expr = sympy.sympify(text, names)
    return [complex(each.subs({a: 0.6, x: 0.7})) for each in (expr, expr.diff(a))]


@pytest.mark.parametrize("name", sorted(RESERVED & set(FUNCTIONS)))
def test_each_function_and_its_derivative(name):
    text = f"{name}(a*x + {int(name == 'acosh')})"
    assert value_and_slope(bound(text)) == approx(by_sympy(text), rel=1e-13)


def random_formula(dice, depth):
    if not depth:
        return dice.choice(["a", "a", "x", "2", "0.5"])
    left, right = (random_formula(dice, dice.randrange(depth)) for _ in "lr")
    return dice.choice(
        ["{} + {}", "{} - {}", "{}*{}", "{}/{}", "{}^{}", "-{}", "({})", "({} + {})", "atan({})"]
    ).format(left, right)


def real_formula(dice):
    """One whose value and derivative are finite and real, with those two."""
    while True:
        text = "a + " + random_formula(dice, 5)
        expected = by_sympy(text)
        if np.isfinite(expected).all() and not np.imag(expected).any():
            return text, expected


@pytest.mark.parametrize("seed", range(60))
def test_precedence_derivatives_and_printing(seed):
    text, expected = real_formula(random.Random(seed))
    assert value_and_slope(bound(text)) == approx(expected, rel=1e-11)
    assert value_and_slope(bound(Notation(["x"]).write(bound(text)))) == approx(expected, rel=1e-11)


@pytest.mark.filterwarnings("ignore::slopewise.FitWarning")
def test_any_text_gives_a_fit_or_a_clear_error(line):
    dice, fits = random.Random(0), 0
    words = [*"abxxx12+-**/^()()=.,` '[µ²e~:", "exp(", "log(", "sqrt(", "y", "1e999", "0", "lambda", "pi", "\0"]
    for _ in range(3000):
        with suppress(sw.InputError, sw.FitError):
            text = "".join(dice.choices(words, k=dice.randrange(9)))
            fits += bool(str(sw.fit(line, text)))
    assert fits > 10


def test_awkward_names(line):
    data = {"µ (mm)": line["x"], "net heat": line["y"]}
    assert sw.fit(data, "`net heat` = lambda*µ + E").params == approx({"lambda": 2.99761905, "E": 2.03571429})


def test_a_left_side_sets_the_scale(line):
    fit = sw.fit(line, "log(y) = A - B/x")
    plain = sw.fit(x=-1 / line["x"], y=np.log(line["y"]))
    assert (fit.params["B"], fit.rss) == approx((plain.params["slope"], plain.rss))


def test_a_syntax_error_points_at_its_place(line):
    with pytest.raises(sw.InputError) as caught:
        sw.fit(line, "a*x + * b")
    *_, formula, pointer = [row for row in str(caught.value).splitlines() if "*" in row or "^" in row]
    assert pointer.index("^") == formula.index("* b")
