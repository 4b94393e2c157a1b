import json

import pytest


@pytest.fixture
def written(tmp_path):
    """Writes plain values as a JSON file, and gives its path."""

    def write(saved):
        path = tmp_path / "written.json"
        path.write_text(json.dumps(saved, allow_nan=False))
        return path

    return write
