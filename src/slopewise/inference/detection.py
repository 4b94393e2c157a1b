"""The least x that one reading can tell from a blank, and the least that it can measure."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from slopewise.errors import InputError
from slopewise.formatting import general
from slopewise.inference import prediction
from slopewise.inference.calibration import Calibration
from slopewise.noise.binomial import Binomial
from slopewise.noise.reading import NewReading

DETECTION, QUANTITATION = 3.3, 10.0  # standard deviations, as in ICH Q2
_REMEDY = "a blank's sigma= to detection_limits (blank_sigma= in asked; on the command line, --blank-sigma)"
_ROUNDING = 1e-12  # of the curve's largest value over the data: less scatter is none


@dataclass(frozen=True, repr=False)
class DetectionLimits(Mapping[str, float]):
    """In the unit of x. They can be read by key too."""

    detection: float
    quantitation: float
    """Infinite if the curve never departs so far."""

    def __getitem__(self, key: str) -> float:
        return vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def __repr__(self) -> str:
        quantitation = general(self.quantitation, 3) if math.isfinite(self.quantitation) else "never reached"
        return (
            f"The detection limit is {general(self.detection, 3)} and the quantitation limit is {quantitation} "
            f"({DETECTION:g} and {QUANTITATION:g} standard deviations of a blank)."
        )


@np.errstate(all="ignore")
def limits(calibration: Calibration, reading: NewReading) -> DetectionLimits:
    solution, zero = calibration.solution, [np.zeros(1)]
    name = solution.layout.x[0].bare
    blank, errors = prediction.with_errors(solution, zero, 1)
    if not np.isfinite(blank[0]):
        raise InputError(f"Detection limits need the curve at {name} = 0, where it has no value. Use another model.")
    if errors[0] == math.inf:
        raise InputError(f"Detection limits need the curve at {name} = 0, where it is unknown. Measure some blanks.")
    needed = f"Detection limits need the scatter of a reading at {name} = 0"
    if isinstance(solution.noise, Binomial):
        if solution.noise.trials.op != "number":
            raise InputError(f"{needed}, which is unknown: each row had its own trials. Give trials as one number.")
        reading = reading._replace(trials=solution.noise.trials.value)
    try:
        scatter = float(prediction.scatter_of(solution, reading, zero, blank)[0])
    except InputError as error:
        if reading.sigma is None and reading.weight is None:
            raise InputError(f"{needed}, which is unknown: each row had its own. Give {_REMEDY}.") from None
        raise InputError(f"{needed}, which is unknown. {error}") from None
    if not math.isfinite(scatter):
        cause = "the weights give none there" if solution.error_dof > 0 else "no degree of freedom is left for it"
        raise InputError(f"{needed}, which is unknown: {cause}. Give {_REMEDY}.")
    ends = prediction.values(solution, [np.array([calibration.first, calibration.last])], 2)
    if scatter <= _ROUNDING * np.abs(ends).max():
        raise InputError(
            f"{needed}, and this fit makes it zero. Use weights with a floor, such as 1/(0.01 + x^2), or give "
            f"{_REMEDY}."
        )
    detection, quantitation = (calibration.departure(blank[0], k * scatter) for k in (DETECTION, QUANTITATION))
    if math.isinf(detection):
        raise InputError(
            f"There is no detection limit: the curve never departs from its value at {name} = 0 by {DETECTION:g} "
            "standard deviations of a reading. Check the model, or reduce the scatter."
        )
    return DetectionLimits(detection, quantitation)
