"""Seeded curve-fitting problems with planted answers, random designs, random noise and random units.

A family gives a formula, its x values and its true parameters. `u` is a random unit of x and `v` one of y.
"""

import re
from typing import NamedTuple

import numpy as np
from scipy.special import erf

FUNCTIONS = {
    name: getattr(np, name)
    for name in ["exp", "log", "log10", "sqrt", "sin", "cos", "cosh", "tanh", "arctan", "abs", "pi"]
} | {"erf": erf}


class Planted(NamedTuple):
    formula: str
    columns: dict
    truth: dict

    def curve(self, values):
        """The formula in plain NumPy. Its text comes from this file alone."""
        with np.errstate(all="ignore"):
            return eval(self.formula.replace("^", "**"), FUNCTIONS | self.columns | dict(values))


class Dice:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.u, self.v = 10 ** self.rng.uniform(-6, 6, 2)

    def __call__(self, low, high):
        """Log-uniform if both ends are positive."""
        return low * (high / low) ** self.rng.random() if low > 0 else self.rng.uniform(low, high)

    def sign(self):
        return self.rng.choice([-1, 1])

    def x(self, low, high, fewest=15, most=200):
        n = int(self(fewest, most))
        return np.linspace(low, high, n) if self.rng.random() < 0.6 else self.rng.uniform(low, high, n)

    def doses(self, zero):
        x = np.geomspace(self(1e-3, 1e-2), self(50, 1000), self.rng.integers(9, 14))
        return np.repeat(np.r_[[0.0] * zero, x], self.rng.integers(2, 4))


def _peaks(d, count, shape, baseline="c"):
    start = d.rng.choice([0, 400, 5000])
    centres = start + (np.arange(count) + d.rng.uniform(0.3, 0.7, count)) * 100 / count
    truth, terms = {"c": d(0, 1) * d.v, "m": d(-1, 1) * d.v / d.u / 300}, []
    for i, centre in enumerate(centres):
        truth |= {f"a{i}": d(1, 4) * d.v, f"m{i}": centre * d.u, f"w{i}": d(2, 15) / count * d.u}
        terms.append(shape.format(i=i))
    return " + ".join([*terms, baseline]), np.linspace(start, start + 100, int(d(200, 900))) * d.u, truth


def _two_predictors(d, formula, truth):
    s, i = np.meshgrid(np.geomspace(0.1, 20, 7), [0, 0.5, 2, 6])
    return formula, {"x1": s.ravel() * d.u, "x2": i.ravel() * d.u}, truth


def _years(d):
    return np.arange(1950.0, 2021, d.rng.choice([1, 2, 5]))


GAUSS, LORENTZ = "a{i}*exp(-(x - m{i})^2/(2*w{i}^2))", "a{i}/(1 + ((x - m{i})/w{i})^2)"
# fmt: off
FAMILIES = {
    "Michaelis-Menten": lambda d: ("vmax*x/(km + x)", d.x(0, 10, 8, 30) * d.u, dict(vmax=d.v, km=d(0.3, 5) * d.u)),
    "substrate inhibition": lambda d: ("vmax*x/(km + x + x^2/ki)", d.doses(0) * d.u, dict(vmax=d.v, km=d(0.1, 1) * d.u, ki=d(5, 40) * d.u)),
    "Hill": lambda d: ("vmax*x^n/(k^n + x^n)", d.doses(1) * d.u, dict(vmax=d.v, k=d(0.2, 5) * d.u, n=d(0.7, 3))),
    "two binding sites": lambda d: ("b1*x/(k1 + x) + b2*x/(k2 + x)", d.doses(1) * d.u, dict(b1=d.v, k1=d(0.03, 0.2) * d.u, b2=d(0.5, 2) * d.v, k2=d(5, 20) * d.u)),
    "tight binding": lambda d: ("f*(p + x + k - sqrt((p + x + k)^2 - 4*p*x))/(2*p)", d.x(0, 10, 20) * d.u, dict(f=d.v, p=d(1, 4) * d.u, k=d(0.1, 1) * d.u)),
    "competitive inhibition": lambda d: _two_predictors(d, "vmax*x1/(km*(1 + x2/ki) + x1)", dict(vmax=d.v, km=d(0.5, 3) * d.u, ki=d(0.5, 3) * d.u)),
    "mixed inhibition": lambda d: _two_predictors(d, "vmax*x1/(km*(1 + x2/ki) + x1*(1 + x2/kj))", dict(vmax=d.v, km=d(0.5, 3) * d.u, ki=d(0.5, 3) * d.u, kj=d(2, 9) * d.u)),
    "two-predictor power": lambda d: _two_predictors(d, "a*x1^b*exp(-k*x2)", dict(a=d.v, b=d(0.3, 1.5), k=d(0.1, 1) / d.u)),
    "4PL, zero dose": lambda d: ("d + (a - d)/(1 + (x/c)^b)", d.doses(1) * d.u, dict(a=d(0, 0.3) * d.v, d=d.v, c=d(0.2, 5) * d.u, b=d(0.6, 3))),
    "4PL, log molar": lambda d: ("lo + (hi - lo)/(1 + 10^((p - x)*h))", np.log10(d.doses(0) * 1e-7), dict(lo=d(0, 0.3) * d.v, hi=d.v, p=d(-8, -6.3), h=d.sign() * d(0.6, 2))),
    "4PL, log inside": lambda d: ("c + (d - c)/(1 + exp(b*(log(x) - log(e50))))", d.doses(0) * d.u, dict(c=d(0, 0.3) * d.v, d=d.v, e50=d(0.2, 5) * d.u, b=d(0.6, 3))),
    "5PL, zero dose": lambda d: ("d + (a - d)/(1 + (x/c)^b)^g", d.doses(1) * d.u, dict(a=d(0, 0.3) * d.v, d=d.v, c=d(0.2, 2) * d.u, b=d(0.8, 2), g=d(0.5, 2))),
    "hormesis": lambda d: ("c + (d - c + f*x)/(1 + (x/e50)^b)", d.doses(1) * d.u, dict(c=0.1 * d.v, d=d.v, f=d(0.5, 2) * d.v / d.u, e50=d(0.5, 3) * d.u, b=d(1.8, 3))),
    "decay": lambda d: ("a*exp(-x/tau) + c", d.x(0, 10, 8) * d.u, dict(a=d.sign() * d.v, tau=d(0.7, 6) * d.u, c=d(-3, 3) * d.v)),
    "half-life": lambda d: ("a*0.5^(x/h) + c", d.x(0, 10, 8) * d.u, dict(a=d.v, h=d(0.7, 4) * d.u, c=d(0, 1) * d.v)),
    "two exponentials": lambda d: ("a*exp(-k1*x) + b*exp(-k2*x) + c", d.x(0, 10, 40) * d.u, dict(a=d.v, k1=d(2, 5) / d.u, b=d.sign() * d(0.4, 2) * d.v, k2=d(0.2, 0.5) / d.u, c=d(0, 1) * d.v)),
    "three exponentials": lambda d: ("a*exp(-x/t1) + b*exp(-x/t2) + c*exp(-x/t3)", np.geomspace(0.01, 100, int(d(40, 300))) * d.u, dict(a=d.v, t1=d(0.05, 0.2) * d.u, b=d(0.5, 2) * d.v, t2=d(1, 3) * d.u, c=d(0.5, 2) * d.v, t3=d(15, 50) * d.u)),
    "stretched exponential": lambda d: ("a*exp(-(x/tau)^beta) + c", d.x(0, 10, 30) * d.u, dict(a=d.v, tau=d(0.7, 3) * d.u, beta=d(0.5, 3), c=d(0, 1) * d.v)),
    "oral dose": lambda d: ("f*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))", np.geomspace(0.1, 24, 14) * d.u, dict(f=d.v, ka=d(1, 4) / d.u, ke=d(0.05, 0.3) / d.u)),
    "log of two exponentials": lambda d: ("log(a*exp(-k1*x) + b*exp(-k2*x))", d.x(0, 10, 25) * d.u, dict(a=d.v, k1=d(1, 3) / d.u, b=d(0.03, 0.3) * d.v, k2=d(0.1, 0.3) / d.u)),
    "log of a saturation": lambda d: ("log10(c + vmax*x/(km + x))", d.doses(1) * d.u, dict(c=d(0.01, 0.1) * d.v, vmax=d.v, km=d(0.5, 10) * d.u)),
    "log of a logistic": lambda d: ("log(k/(1 + exp(-r*(x - m))))", d.x(0, 10) * d.u, dict(k=d.v, r=d(0.7, 2) / d.u, m=d(3, 7) * d.u)),
    "Ricker, log": lambda d: ("log(a*x*exp(-b*x))", d.x(0.2, 10) * d.u, dict(a=d.v, b=d(0.2, 0.6) / d.u)),
    "logistic, years": lambda d: ("k/(1 + exp(-r*(x - m)))", _years(d), dict(k=d.v, r=d(0.05, 0.3), m=d(1975, 2005))),
    "logistic, years, offset": lambda d: ("k/(1 + exp(a + b*x))", _years(d), dict(k=d.v, b=-(r := d(0.05, 0.3)), a=r * d(1975, 2005))),
    "logistic, years, factor": lambda d: ("k/(1 + a*exp(-r*x))", _years(d), dict(k=d.v, r=(r := d(0.05, 0.15)), a=np.exp(r * d(1975, 2005)))),
    "exponential, years": lambda d: ("a*exp(b*x) + c", _years(d), dict(b=(r := d(0.02, 0.1)), a=d.v * np.exp(-r * 2000), c=d(0, 1) * d.v)),
    "compound growth": lambda d: ("a*(1 + r)^(x - 1950)", _years(d), dict(a=d.v, r=d(0.01, 0.08))),
    "Gompertz, years": lambda d: ("k*exp(-exp(-r*(x - m)))", _years(d), dict(k=d.v, r=d(0.05, 0.2), m=d(1970, 1995))),
    "Gompertz, lag": lambda d: ("y0 + a*exp(-exp(mu*2.71828/a*(lag - x) + 1))", d.x(0, 24, 25) * d.u, dict(y0=d(0, 1) * d.v, a=d.v, mu=d(0.1, 0.4) * d.v / d.u, lag=d(2, 8) * d.u)),
    "Richards": lambda d: ("k/(1 + exp(-r*(x - m)))^(1/nu)", d.x(0, 10, 40) * d.u, dict(k=d.v, r=d(1, 3) / d.u, m=d(3, 6) * d.u, nu=d(0.5, 2))),
    "von Bertalanffy": lambda d: ("w*(1 - exp(-k*(x - t0)))^3", d.x(1, 15) * d.u, dict(w=d.v, k=d(0.15, 0.6) / d.u, t0=d(-1, 0.5) * d.u)),
    "Antoine": lambda d: ("10^(a - b/(c + x))", d.x(280, 400), dict(a=d(4, 10), b=d(1100, 1900), c=d(-60, -30))),
    "Antoine, log": lambda d: ("a - b/(c + x)", d.x(0, 120), dict(a=d(4, 18), b=d(1100, 4000), c=d(200, 240))),
    "Arrhenius": lambda d: ("a*exp(-ea/(8.314*x))", d.x(280, 360, 8, 30), dict(a=d(1e6, 1e14), ea=d(2e4, 1e5))),
    "Vogel-Fulcher": lambda d: ("a*exp(b/(x - t0))", d.x(280, 400), dict(a=d.v, b=d(300, 800), t0=d(120, 200))),
    "power with offset": lambda d: ("a*x^b + c", d.x(1, 20) * d.u, dict(b=(b := d.sign() * d(0.4, 2.5)), a=d.v / d.u**b, c=d(0, 2) * d.v)),
    "critical power": lambda d: ("a*(tc - x)^beta", d.x(0, 9.8, 25) * d.u, dict(a=d.v, tc=d(10, 11) * d.u, beta=d(0.25, 0.6))),
    "Planck": lambda d: ("a/(x^5*(exp(b/x) - 1))", d.x(0.3, 4, 30) * d.u, dict(a=d.v * d.u**5, b=d(2, 6) * d.u)),
    "Morse": lambda d: ("de*(1 - exp(-a*(x - re)))^2 + c", d.x(0.7, 4, 25) * d.u, dict(de=d.v, a=d(1, 2) / d.u, re=d(1, 1.4) * d.u, c=d(-5, 0) * d.v)),
    "rational": lambda d: ("(a + b*x + c*x^2)/(1 + p*x + q*x^2)", d.x(0, 10, 40) * d.u, dict(a=d.v, b=d(-1, 1) * d.v / d.u, c=d(0.2, 1) * d.v / d.u**2, p=d(-0.4, 0) / d.u, q=d(0.08, 0.3) / d.u**2)),
    "resonance": lambda d: ("a/sqrt((w^2 - x^2)^2 + (g*x)^2)", d.x(1, 10, 60) * d.u, dict(a=d.v * d.u**2, w=d(3, 8) * d.u, g=d(0.3, 2) * d.u)),
    "Henderson-Hasselbalch": lambda d: ("(a + b*10^(x - pka))/(1 + 10^(x - pka))", d.x(2, 12), dict(a=d(0, 0.5) * d.v, b=d.v, pka=d(4, 10))),
    "melting curve": lambda d: ("(a + b*x + (c + m*x)*exp(h*(1/tm - 1/x)))/(1 + exp(h*(1/tm - 1/x)))", d.x(290, 370, 60), dict(a=d.v, b=d(-0.002, 0.002) * d.v, c=3 * d.v, m=d(-0.002, 0.002) * d.v, h=d(2e4, 6e4), tm=d(315, 345))),
    "one Gaussian": lambda d: _peaks(d, 1, GAUSS),
    "three Gaussians": lambda d: _peaks(d, 3, GAUSS, "c + m*x"),
    "five Gaussians": lambda d: _peaks(d, 5, GAUSS),
    "three Lorentzians": lambda d: _peaks(d, 3, LORENTZ),
    "pseudo-Voigt": lambda d: ("a*(f*exp(-((x - m)/w)^2) + (1 - f)/(1 + ((x - m)/w)^2)) + c", d.x(20, 30, 100, 500) * d.u, dict(a=d.v, f=d(0.2, 0.8), m=d(22, 28) * d.u, w=d(0.2, 1) * d.u, c=d(0, 1) * d.v)),
    "narrow peak": lambda d: ("a*exp(-((x - m)/w)^2) + c + b*x", np.linspace(0, 1000, 3000) * d.u, dict(a=d.sign() * d.v, m=d(0, 1000) * d.u, w=d(1, 4) * d.u, c=d.v, b=d(-1, 1) * d.v / d.u / 1000)),
    "log-normal peak": lambda d: ("a/x*exp(-(log(x) - mu)^2/(2*s^2))", d.x(0.1, 10, 40) * d.u, dict(a=d.v, mu=np.log(d(1, 4) * d.u), s=d(0.2, 0.7))),
    "erf step": lambda d: ("a*erf((x - m)/w) + c", d.x(100, 110, 50) * d.u, dict(a=d.sign() * d.v, m=d(102, 108) * d.u, w=d(0.3, 2) * d.u, c=d.v)),
    "two steps": lambda d: ("a*tanh((x - m1)/w1) + b*tanh((x - m2)/w2) + c", d.x(0, 10, 80) * d.u, dict(a=d.v, m1=d(2, 4) * d.u, w1=d(0.2, 0.8) * d.u, b=d.sign() * d(0.5, 2) * d.v, m2=d(6, 8) * d.u, w2=d(0.2, 0.8) * d.u, c=d.v)),
    "broken line": lambda d: ("a + b*x + c*abs(x - m)", d.x(0, 10, 25) * d.u, dict(a=d.v, b=d(-1, 1) * d.v / d.u, c=d.sign() * d.v / d.u, m=d(2, 8) * d.u)),
    "sine": lambda d: ("a*sin(w*x + phi) + c", d.x(0, 10, 60, 500) * d.u, dict(a=d.v, w=d(0.5, 12) / d.u, phi=d(-3, 3), c=d(-3, 3) * d.v)),
    "damped cosine": lambda d: ("a*exp(-x/tau)*cos(2*pi*f*x + phi) + c", d.x(0, 10, 150, 2000) * d.u, dict(a=d.v, tau=d(1.5, 10) * d.u, f=d(0.3, 3) / d.u, phi=d(-3, 3), c=d(-3, 3) * d.v)),
    "season and trend, years": lambda d: ("a + b*x + c*sin(2*pi*(x - x0)/period)", np.arange(1980, 1980 + d(8, 40), 1 / 12), dict(a=d.v, b=d(0.1, 2) * d.v, c=d(1, 3) * d.v, x0=d(0, 1), period=d(0.5, 4))),
    "season on a growth": lambda d: ("a*exp(k*x) + c*sin(2*pi*x/period + phi)", d.x(0, 10, 150, 600) * d.u, dict(a=d.v, k=d(0.1, 0.3) / d.u, c=d(0.3, 1) * d.v, period=d(0.4, 3) * d.u, phi=d(-3, 3))),
    "two tones": lambda d: ("a*sin(w1*x + p1) + b*sin(w2*x + p2) + c", d.x(0, 10, 150, 600) * d.u, dict(a=d.v, w1=d(2, 6) / d.u, p1=d(-3, 3), b=d(0.3, 1) * d.v, w2=d(7, 20) / d.u, p2=d(-3, 3), c=d.v)),
    "Malus": lambda d: ("a*cos(k*(x - x0))^2 + c", d.x(0, 360, 24), dict(a=d.v, k=np.pi / 180, x0=d(0, 180), c=d(0, 0.2) * d.v)),
    "single slit": lambda d: ("a*(sin(k*(x - m))/(k*(x - m)))^2 + c", d.x(-10, 10, 100, 400) * d.u, dict(a=d.v, k=d(0.7, 3) / d.u, m=d(-2, 2) * d.u, c=0.05 * d.v)),
}
# fmt: on


def plant(family, seed):
    """The problem, with a column y whose noise is from 0.2% to 3% of the curve's range."""
    dice = Dice([seed, *family.encode()])
    formula, x, truth = FAMILIES[family](dice)
    used = set(re.findall(r"\w+", formula))
    problem = Planted(formula, x if isinstance(x, dict) else {"x": x}, {k: v for k, v in truth.items() if k in used})
    y = problem.curve(problem.truth)
    problem.columns["y"] = y + np.ptp(y) * dice(0.002, 0.03) * dice.rng.normal(size=len(y))
    return problem


def reference_rss(problem, fixed=None, bounds=None):
    """The residual sum that SciPy reaches when it is started at the planted answer, or as near as the bounds allow."""
    from scipy.optimize import least_squares

    fixed, y = fixed or {}, problem.columns["y"]
    names = [name for name in problem.truth if name not in fixed]
    truth = np.array([problem.truth[name] for name in names])
    size = np.abs(truth)
    limits = np.array([(bounds or {}).get(name, (None, None)) for name in names], dtype=float).T / size
    low, high = np.where(np.isnan(limits), [[-np.inf], [np.inf]], limits)

    def misses(scaled):
        fitted = problem.curve(dict(zip(names, scaled * size, strict=True)) | fixed)
        return np.nan_to_num((fitted - y) / np.ptp(y), nan=1e6, posinf=1e6, neginf=1e6)

    with np.errstate(all="ignore"):
        found = least_squares(misses, np.clip(truth / size, low, high), bounds=(low, high), x_scale="jac", ftol=1e-12)
    return 2 * found.cost * np.ptp(y) ** 2
