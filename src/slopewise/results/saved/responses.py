"""What a saved fit holds of each of several responses."""

from typing import Any

from slopewise.inference.findings import Answers
from slopewise.responses import Component, JointSolution
from slopewise.results.result import strict
from slopewise.results.saved.state import SEALED, checksum, correction_state


def with_responses(
    plain: dict[str, Any], solution: JointSolution, answers: Answers, summary: dict[str, Any]
) -> dict[str, Any]:
    """`plain` describes the stacked rows as if they were one response."""
    layout, asked = solution.layout.visible, answers.by_response
    own = {
        "x": [column.name for column in layout.x],
        "y": [column.name for column in layout.responses],
        "excluded": sorted(set(plain["excluded"])),
        "predictions": [
            {"response": name, "x": x, **estimate.to_dict()}
            for name in asked
            for x, estimate in asked[name].predictions
        ],
        "state": plain["state"] | {"responses": list(map(_state, solution.components))},
    }
    if scores := {name: each.score.value for name, each in asked.items() if each.score}:
        own["score"] = scores
    saved = plain | strict(summary | own)
    return saved | {"checksum": checksum([saved[key] for key in SEALED])}


def _state(component: Component) -> dict[str, Any]:
    state = component._asdict()
    state["correction"] = correction_state(state.pop("assessment").correction)
    return state
