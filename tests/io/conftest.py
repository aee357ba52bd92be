import io

import numpy as np
import pytest

import qdlib as qd


@pytest.fixture
def load(tmp_path):
    """A function that writes text, bytes or an array to a file, and loads that."""

    def load(content, name="run.dat", **options):
        if isinstance(content, np.ndarray):
            np.save(buffer := io.BytesIO(), content)
            content = buffer.getvalue()
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return qd.load_trajectories(tmp_path / name, **options)

    return load
