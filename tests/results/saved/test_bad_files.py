"""Whatever is wrong with a saved file, the answer is an InputError."""

import copy
import json

import numpy as np
import pytest

import slopewise as sw
from slopewise import loading as load
from slopewise.results.saved.state import SEALED, checksum


@pytest.fixture(scope="module")
def saved():
    return sw.fit(sw.example(), "poly2", weights="1/x", exclude=[5]).saved()


def resealed(saved):
    """As a forger would leave it."""
    return saved | {"checksum": checksum([saved.get(key) for key in SEALED]), "rows_checksum": checksum(saved["rows"])}


def places(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value[:3]) if isinstance(value, list) else ()
    for key, item in items:
        yield (*path, key)
        yield from places(item, (*path, key))


@pytest.mark.parametrize(
    "content",
    [b"", b"mass,heat\n1,2\n", b"[1]", b"{}", b'{"format": "1"}', b'{"format": 1}', b"\xff\xfe\x00", b"[" * 100_000],
    ids=range(8),
)
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "fit.json").write_bytes(content)
    with pytest.raises(sw.InputError, match=r"fit\.json.*damaged"):
        sw.load(tmp_path / "fit.json")


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    for path in (tmp_path / "absent.json", tmp_path):
        with pytest.raises(sw.InputError, match="Cannot read"):
            sw.load(path)


def test_a_newer_format_asks_for_an_upgrade(saved, written):
    with pytest.raises(sw.InputError, match=r"format 3.*Upgrade"):
        sw.load(written(saved | {"format": 3}))


def test_an_oversized_file_is_not_parsed(saved, written, monkeypatch):
    monkeypatch.setattr(load, "MAX_SAVED_BYTES", 1000)
    with pytest.raises(sw.InputError, match="larger than"):
        sw.load(written(saved))


def test_a_changed_number_is_noticed(saved, written):
    for change in (
        lambda d: d["parameters"]["c1"].update(value=1.0),
        lambda d: d["state"]["theta"].__setitem__(0, 1.0),
        lambda d: d["rows"]["used"]["columns"][0].__setitem__(0, 1.5),
    ):
        change(changed := copy.deepcopy(saved))
        with pytest.raises(sw.InputError, match="checksum"):
            sw.load(written(changed))


def test_reformatting_and_further_entries_do_no_harm(saved, written):
    whole = json.loads(
        json.dumps(saved, sort_keys=True), parse_float=lambda t: int(float(t)) if t.endswith(".0") else float(t)
    )
    assert sw.load(written(whole | {"operator": "Kim"})).predict(4) == sw.load(written(saved)).predict(4)


def test_an_expression_holds_only_known_operations(saved, written):
    for right in (["call", ["data", 0], "os.system"], ["__import__", ["data", 0]], ["data", 7], ["param", "unknown"]):
        with pytest.raises(sw.InputError, match="damaged"):
            sw.load(written(resealed(saved | {"state": saved["state"] | {"right": right}})))


@pytest.mark.parametrize(
    ("key", "wrong"), [("norm", "text"), ("theta", [1, [2]]), ("theta", [True, 1, 2]), ("free", 3)]
)
def test_a_value_of_the_wrong_type_is_named(saved, written, key, wrong):
    with pytest.raises(sw.InputError, match=rf"damaged: Expected .*state\.{key}.*save it again"):
        sw.load(written(resealed(saved | {"state": saved["state"] | {key: wrong}})))


def test_no_wrong_value_gets_past_as_another_error(saved, written):
    refused = 0
    for path in places({key: saved[key] for key in ("n", "notes", "state", "rows")}):
        for wrong in (None, "text", -1, [[]]):
            changed = node = copy.deepcopy(saved)
            for key in path[:-1]:
                node = node[key]
            node[path[-1]] = wrong
            try:
                fit = sw.load(written(resealed(changed)))
            except sw.InputError:
                refused += 1
            else:
                assert len(fit.band([1.0, 2.0])[0]) == 2
    assert refused > 400


@pytest.mark.parametrize("function", [lambda x, a: a * x, lambda x, a: a * np.where(x > 0, x, 0)])
def test_a_python_function_says_that_it_cannot_be_loaded(line, tmp_path, function):
    sw.fit(line, function).save(tmp_path / "fit.json")
    assert json.loads((tmp_path / "fit.json").read_text())["parameters"]["a"]["value"] > 3
    with pytest.raises(sw.InputError, match="Python function cannot be loaded"):
        sw.load(tmp_path / "fit.json")


def test_a_descent_says_that_it_cannot_be_loaded(line, written):
    with pytest.raises(sw.InputError, match="'descent', which cannot be loaded"):
        sw.load(written(sw.descend(line).to_dict()))
