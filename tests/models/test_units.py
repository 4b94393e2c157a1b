"""A parameter's unit is given only where it follows from the columns' units."""

import numpy as np
import pytest

import slopewise as sw


@pytest.fixture
def data(rng):
    t = np.linspace(1, 9, 30)
    return {"T (K)": t, "r (m)": 3 * np.exp(-((t - 5) ** 2) / 8) + t / 9 + rng.normal(0, 0.01, 30)}


@pytest.mark.parametrize(
    ("model", "units"),
    [
        ("A*exp(-Ea/(8.314*T))", {"A": "m"}),
        ("A*exp(-Ea/8.617e-5/T)", {"A": "m"}),
        ("A*exp(-Ea/T)", {"A": "m", "Ea": "K"}),
        ("A*exp(-Ea/(T + 0.15))", {"A": "m", "Ea": "K"}),
        ("a*T/60 + c", {"c": "m"}),
        ("1000*r = a*T + c", {}),
        ("r0*(1 + 0.004*T)", {"r0": "m"}),
        ("0.5*g*T^2", {"g": "m/K²"}),
        ("gauss", {"a": "m", "center": "K", "width": "K", "c": "m"}),
        ("a*exp(-4*log(2)*(T - m)^2/w^2)", {"a": "m", "m": "K", "w": "K"}),
        ("a*exp(-2.7726*(T - m)^2/w^2)", {"a": "m", "m": "K", "w": "K"}),
        ("2*pi*sqrt(T/g)", {"g": "K/m²"}),
        ("a*10^(b*T)", {"a": "m", "b": "1/K"}),
        (lambda t, g: 4 * np.pi**2 * t / g, {"g": "K/m"}),
    ],
)
def test_a_typed_constant_may_carry_a_unit_and_a_pure_number_does_not(data, model, units):
    assert sw.fit(data, model).units == units
