import io

import numpy as np
import pytest

from distscore.engine.store import checkpoints
from distscore.engine.store.checkpoints import Checkpoints
from distscore.engine.store.folder import LocalFolder


@pytest.fixture
def work(tmp_path):
    return LocalFolder(str(tmp_path))


def test_states_come_back_exactly(work, rng):
    state = {
        "scalar": np.float64(0.1),
        "by columns": np.asfortranarray(rng.normal(size=(3, 4))),
        "empty": np.zeros((0, 2), "int8"),
        "a/b": np.array(["text"]),
    }
    Checkpoints(work, "job").save("x.1 with y/2", {7: state, 3: {}})
    assert list(Checkpoints(work, "job").load("x")) == []
    loaded = dict(Checkpoints(work, "job").load("x.1 with y/2"))
    assert (loaded[3], list(loaded[7])) == ({}, list(state))
    for name, values in loaded[7].items():
        np.testing.assert_array_equal(values, state[name], strict=True)
    assert loaded[7]["by columns"].flags.f_contiguous


class Trap:
    def __reduce__(self):
        return pytest.fail, ("A checkpoint was unpickled",)


def test_a_pickle_with_a_right_checksum_is_not_opened(work, caplog):
    content = io.BytesIO(b'[[0, ["sums"]]]\n')
    content.seek(0, io.SEEK_END)
    np.save(content, np.array([Trap()]), allow_pickle=True)
    work.write(checkpoints._checksummed("job/stage.0", content.getvalue()), content.getvalue())
    assert list(Checkpoints(work, "job").load("stage")) == []
    assert "is damaged" in caplog.text
