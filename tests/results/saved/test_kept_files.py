"""Files of format 1, as they were first written. They must go on loading, so never write them again."""

import json
from pathlib import Path

import numpy as np
import pytest

import slopewise as sw

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_it_predicts_what_it_did_when_it_was_saved(name):
    result, expected = sw.load(HERE / "files" / f"{name}.json"), EXPECTED[name]
    at = expected["at"]
    if name == "classifier":
        np.testing.assert_allclose(result.predict_proba(at), expected["predict_proba"], rtol=1e-10)
    else:
        np.testing.assert_allclose(result.predict(at), expected["predict"], rtol=1e-10)
        np.testing.assert_allclose(result.band(at, "prediction"), expected["band"], rtol=1e-10)
    assert result.chart().panels[0].marks


@pytest.mark.parametrize("name", EXPECTED)
def test_it_opens_whole_and_survives_being_saved_again(name, tmp_path):
    result, report = sw.load(HERE / "files" / f"{name}.json"), (HERE / "files" / f"{name}.txt").read_text("utf-8")
    result.save(tmp_path / "again.json")
    assert f"{result}\n" == f"{sw.load(tmp_path / 'again.json')}\n" == report
