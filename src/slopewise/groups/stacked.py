"""A few curves that share parameters, as one model with a copy of each other parameter for each curve.

The solver has no need of it. It lets whatever works on one fit, such as a profile, work on them all.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slopewise.algebra.factor import lengths
from slopewise.data.rows import Rows
from slopewise.estimates import Estimates
from slopewise.inference.parameters import MOST_PROFILED_PARAMETERS, MOST_PROFILED_ROWS
from slopewise.models import expression as e
from slopewise.models.expression import Node
from slopewise.models.model import Model
from slopewise.problem import Problem
from slopewise.solve.shared.joint import Joint


@dataclass(frozen=True, eq=False)
class Stacked:
    problem: Problem
    joint: Joint
    shared: Sequence[str]

    @property
    def count(self) -> int:
        return len(self.joint.residual_norms)

    @property
    def is_small(self) -> bool:
        size = self.count * self.joint.own + len(self.shared)
        few = size <= MOST_PROFILED_PARAMETERS and self.joint.block.n <= MOST_PROFILED_ROWS
        return few and self.problem.model.has_formula

    def names(self, group: int) -> dict[str, str]:
        return {name: name if name in self.shared else f"{name}[{group}]" for name in self.problem.free.params}

    def seen_from(self, group: int) -> tuple[Problem, Estimates, Mapping[str, str]]:
        return *self._whole, self.names(group)

    @cached_property
    def _whole(self) -> tuple[Problem, Estimates]:
        problem, joint, each = self.problem, self.joint, list(map(self.names, range(self.count)))
        label = e.data(len(joint.x))

        def by_group(node: Node) -> Node:
            if node.op != "param" or node.value in self.shared:
                return node
            return e.add(
                *(e.mul(e.param(names[node.value]), Node("is", label, value=float(i))) for i, names in enumerate(each))
            )

        values: dict[str, float] = {}
        at_bound: dict[str, float] = {}
        factors, undetermined = {}, []
        for i, names in enumerate(each):
            for j, name in enumerate(names.values()):
                (at_bound if joint.at_bound[j, i] else values)[name] = float(joint.values[j, i])
                undetermined += [name] * bool(joint.undetermined[j, i])
                own = np.outer(np.arange(self.count) == i, joint.param_cov_factors[j, : joint.own, i])
                factors[name] = np.r_[own.ravel(), joint.param_cov_factors[j, joint.own :, i]]
        model = Model("", e.rewrite(problem.free.expr, by_group), tuple(factors))
        block = joint.block._replace(x=[*joint.x, np.arange(float(self.count)).repeat(np.diff(joint.edges))])
        bounds = {names[name]: limits for names in each for name, limits in problem.bounds.items()}
        whole = replace(
            problem, model=model, data=Rows.of(block, problem.data.layout), start={}, fixed={}, bounds=bounds
        )
        factor, theta = np.array([factors[name] for name in values]), np.array(list(values.values()))
        estimates = Estimates(
            model.holding(at_bound).curve, theta, factor, values, factor, float(lengths(joint.residual_norms))
        )
        return whole, estimates._replace(at_bound=at_bound, undetermined=tuple(undetermined), deviance=joint.deviance)
