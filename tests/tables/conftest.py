import csv

import numpy as np
import pytest


@pytest.fixture(scope="session")
def penguins(examples):
    return (examples / "penguins.csv").read_text()


@pytest.fixture(scope="session")
def measurements(penguins):
    """The four measurements, by the standard library's reader."""
    rows = list(csv.reader(penguins.splitlines()))[1:]
    return np.array([[float(c) if c not in ("", "NA") else np.nan for c in r[2:6]] for r in rows])


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
