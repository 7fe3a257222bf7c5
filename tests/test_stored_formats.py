"""What release 0.1 stored still opens. `stored_by_0_1` holds its three state folders and a job file."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import mpctensor as mt
from tests.checks import assert_right

STORED = Path(__file__).parent / "stored_by_0_1"


@pytest.fixture(scope="module")
def as_():
    with mt.local(clients=["alice", "bob"]) as cluster:
        shutil.copytree(STORED, cluster.parties.folder, dirs_exist_ok=True)
        yield cluster.connect


def test_tensors(as_):
    with as_("alice"):
        values = mt.load("values")
        assert values["float32"].reveal().tolist() == [1.5, -1e6]
        assert values["float64"].reveal().tolist() == [2.0**-30, -1e18]
        assert values["int64"].reveal().tolist() == [-(2**63), 7]
        assert values["bool"].reveal().tolist() == [True, False]
        assert_right((values["small"] * 1e6).reveal(), [0.0, 4])
        assert np.isnan(values["log"].reveal()).tolist() == [True, False]
        with pytest.raises(mt.RangeError):
            values["wrapped"].reveal()


def test_a_checkpoint(as_):
    with as_("alice"):
        adam = mt.optim.Adam(0.5)
        (w,) = adam.step(adam.restore("checkpoint", [np.zeros(2)]), [mt.RttTensor([1.0, -2])])
        assert_right(w.reveal(), [-1.0, 1])


def test_a_published_model_and_an_approved_job(as_):
    with as_("bob"):
        assert_right(mt.run_model("alice/net", {"x": np.float32([[1, -2, 0.5, 3]])})["y"], [[1.652876, 0.556008]])
        assert_right(mt.run_job(STORED / "spread.job")["spread"], np.std([30**2 // 7, 50**2 // 7]))
