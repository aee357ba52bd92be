import gzip
import json
import struct
import zlib

import h5py
import numpy as np
import pytest
import scipy.sparse
from scipy.io import savemat

import qdlib as qd
from tests.io.sample_data import T, Y, make_random_states

RHO = make_random_states(2)
NORM = np.ones(len(T))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run"


def save_npz(path, arrays):
    with path.open("wb") as file:
        np.savez_compressed(file, note="a run", settings={"seed": 1}, beta=0.5, **arrays)


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update({f"results/{name}": array for name, array in arrays.items()} | {"note": "a run", "beta": 0.5})


def save_mat(path, arrays):
    arrays = {name: np.moveaxis(array, 0, -1) if array.ndim == 3 else array for name, array in arrays.items()}
    savemat(path, {"results": arrays, "note": "a run", "beta": 0.5}, appendmat=False)


def save_mat_hdf5(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            stored = np.atleast_2d(array).T
            file[name] = np.rec.fromarrays([stored.real, stored.imag], names="real,imag")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


@pytest.mark.parametrize("save", [save_npz, save_hdf5, save_mat, save_mat_hdf5])
def test_named_arrays(tmp_path, save):
    path, rho = tmp_path / "run", make_random_states(3)
    save(path, {"a": Y, "tlist": T})
    data = qd.load_trajectories(path)
    assert (data.times, data.values[0]) == (pytest.approx(T), pytest.approx(Y))
    save(path, {"x": T, "expect": np.array([Y, 2 * Y]), "rho": rho, "spectrum": np.ones(500)})
    assert qd.load_trajectories(path, time="x", column="expect").values[0] == pytest.approx(np.outer(Y, [1, 2]))
    assert qd.load_trajectories(path, time="x", column="expect_2").values[0] == pytest.approx(2 * Y)
    assert qd.load_trajectories(path, time="x", column="rho").states[0] == pytest.approx(rho)
    with pytest.raises(ValueError, match="several signals.*rho"):
        qd.load_trajectories(path, time="x")
    path.write_bytes(path.read_bytes()[:700])
    with pytest.raises(ValueError, match="run: its arrays (or sheets )?are truncated"):
        qd.load_trajectories(path)


def test_real_arrays_are_states_only_if_they_are_matrices(tmp_path):
    p = (1 + Y) / 2
    flat = np.column_stack([p, (1 - p) / 3, (1 - p) / 3, (1 - p) / 3])
    np.savez(tmp_path / "run.npz", t=T, populations=flat, rho=flat.reshape(-1, 2, 2))
    assert qd.load_trajectories(tmp_path / "run.npz", column="populations").kind == "real"
    assert qd.load_trajectories(tmp_path / "run.npz", column="rho").kind == "state"


def test_array_above_size_limit_is_rejected(tmp_path):
    with h5py.File(tmp_path / "large.h5", "w") as file:
        file.create_dataset("y", (10**6, 10**6), float, chunks=(100, 100))
    with pytest.raises(ValueError, match="limit of 1 GB"):
        qd.load_trajectories(tmp_path / "large.h5", dt=1)


def test_transposed_array_needs_a_time_row(load):
    assert load(np.array([T, Y])).values[0] == pytest.approx(Y)
    with pytest.raises(ValueError, match="either way"):
        load(np.array([Y] * 5), dt=0.05, column=1)


def save_json(path, arrays):
    path.write_text(json.dumps({"note": "a run", "results": {name: array.tolist() for name, array in arrays.items()}}))


def add_user_block(path, signature):
    with path.open("r+b") as file:
        file.write(signature)


def load_values(path, **options):
    return qd.load_trajectories(path, **options).values[0]


EVERY_FORMAT = pytest.mark.parametrize("save", [save_npz, save_hdf5, save_mat, save_mat_hdf5, save_json])


@EVERY_FORMAT
@pytest.mark.parametrize("name", ["sz", "population"])
def test_signal_of_wrong_length_is_not_replaced(path, save, name):
    save(path, {"t": T, name: Y[:-1], "norm": NORM})
    for options in {}, {"column": "all"}, {"column": name}, {"column": name, "dt": 0.05}:
        with pytest.raises(ValueError, match=f"{name} has 29 points, but (results/)?t has 30"):
            qd.load_trajectories(path, **options)
    assert load_values(path, column="norm") == pytest.approx(1)
    assert load_values(path, column=name, time="none", dt=0.05) == pytest.approx(Y[:-1])


@EVERY_FORMAT
def test_spectrum_is_not_the_trajectory(path, save):
    spectrum = {"freqs": np.arange(500.0), "spectrum": np.ones(500)}
    save(path, {"ts": T, "sz": Y} | spectrum)
    assert load_values(path) == pytest.approx(Y) and load_values(path, column="all") == pytest.approx(Y)
    save(path, {"delay": T, "p": Y} | spectrum)
    for column in None, "all":
        with pytest.raises(ValueError, match="p has 30 points"):
            qd.load_trajectories(path, column=column)
    assert load_values(path, column="p") == pytest.approx(Y)


@EVERY_FORMAT
def test_parameters_and_operators_are_ignored(path, save):
    save(path, {"t": T, "p": Y, "H": np.eye(16), "rates": np.ones(3), "T": 300 * NORM[:5], "t_span": T[[0, -1]]})
    assert load_values(path) == pytest.approx(Y)


@EVERY_FORMAT
def test_ambiguous_time_axis_is_rejected(path, save):
    save(path, {"t": T, "t_fine": np.arange(60.0), "p": Y, "q": np.ones(60), "both": np.outer(T, Y)})
    with pytest.raises(ValueError, match="several arrays could be time"):
        qd.load_trajectories(path)
    with pytest.raises(ValueError, match="either axis could be time"):
        qd.load_trajectories(path, column="both")
    assert load_values(path, column="p") == pytest.approx(Y)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"t": T, "p": Y.astype(object), "norm": NORM}, "p is not numeric: it is pickled"),
        ({"t": T, "p": Y.astype(str), "norm": NORM}, "p is not numeric: it holds text"),
        ({"t": T, "states": {"a": 1}, "norm": NORM}, "states is not numeric: it is pickled"),
        ({"t": T.astype(str), "step": np.arange(30.0), "p": Y}, "the time t is not numeric"),
    ],
)
def test_unreadable_array_is_not_replaced(path, arrays, message):
    save_npz(path, arrays)
    with pytest.raises(ValueError, match=message):
        qd.load_trajectories(path)


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_record_array_with_unicode_fields(load):
    assert load(np.rec.fromarrays([T, NORM, Y], names="t,σx,σz")).values[0] == pytest.approx(Y)


@pytest.mark.parametrize("save", [save_npz, save_mat, save_mat_hdf5])
@pytest.mark.parametrize("layout", [None, "row-major", "column-major"])
def test_format_with_exact_indices_decides_the_layout(path, save, layout):
    save(path, {"t": T, "rho": RHO})
    data = qd.load_trajectories(path, column="all", layout=layout)
    assert data.states[0] == pytest.approx(RHO) and data.provenance[0].layout.source == "file"


@pytest.mark.parametrize(
    ("save", "shape", "default"),
    [(save_hdf5, (-1, 2, 2), "row-major"), (save_npz, (-1, 4), "row-major"), (save_mat, (-1, 4), "column-major")],
)
@pytest.mark.parametrize("layout", ["row-major", "column-major"])
def test_assumed_layout_is_stated_and_can_be_chosen(path, save, shape, default, layout):
    save(path, {"t": T, "rho": (RHO if layout == "row-major" else RHO.swapaxes(1, 2)).reshape(shape)})
    sy = 2 * RHO[:, 1, 0].imag
    assert load_values(path, column="sy", layout=layout) == pytest.approx(sy)
    data = qd.load_trajectories(path, column="sy")
    assert data.values[0] == pytest.approx(sy if layout == default else -sy)
    assert f"assumed {default}" in str(data.provenance[0])


@pytest.mark.parametrize(("signature", "is_reversed"), [(b"HDF5-based Julia Data Format", True), (b"notes", False)])
def test_hdf5_user_block(path, signature, is_reversed):
    with h5py.File(path, "w", userblock_size=1024) as file:
        file.update({"t": T, "rho": RHO.swapaxes(1, 2) if is_reversed else RHO})
    add_user_block(path, signature)
    assert qd.load_trajectories(path, column="all").states[0] == pytest.approx(RHO)


def test_hdf5_paths_and_links(path):
    with h5py.File(path.with_name("other.h5"), "w") as file:
        file["y"] = 3 * Y
    with h5py.File(path, "w") as file:
        file.update({"a/t": T, "a/sz": Y, "b/t": 2 * T, "b/sz": 2 * Y, "b/rho": RHO, "b/both": np.array([Y, -Y])})
        file.update({"latest": h5py.SoftLink("/b"), "signal": h5py.SoftLink("/a/sz"), "a/root": file["/"]})
        file.update({"a/outside": h5py.ExternalLink("other.h5", "/y"), "lost": h5py.SoftLink("/nowhere")})
        file["loop"] = h5py.SoftLink("/loop")
    for column, factor, dt in (
        ("a/sz", 1, 0.05),
        ("/b/sz", 2, 0.1),
        ("latest/sz", 2, 0.1),
        ("signal", 1, 0.05),
        ("outside", 3, 0.05),
    ):
        data = qd.load_trajectories(path, column=column)
        assert (data.dt, data.values[0]) == (pytest.approx(dt), pytest.approx(factor * Y))
    assert qd.load_trajectories(path, column="/b/rho").states[0] == pytest.approx(RHO)
    assert load_values(path, column="b/both") == pytest.approx(np.outer(Y, [1, -1]))
    assert load_values(path, column="b/both_2") == pytest.approx(-Y)
    with pytest.raises(ValueError, match="several arrays are called 'sz'.*a/sz, b/sz"):
        qd.load_trajectories(path, column="sz")
    with pytest.raises(ValueError, match="lost is a link whose target cannot be opened"):
        qd.load_trajectories(path, column="lost")


@pytest.mark.parametrize("column", ["external", "alias"])
def test_external_link_in_a_compressed_file_is_not_misresolved(load, path, column):
    with h5py.File(path, "w") as file:
        file.update({"t": T, "y": Y, "external": h5py.ExternalLink("other.h5", "/y")})
        file["alias"] = h5py.SoftLink("/external")
    with pytest.raises(ValueError, match="target cannot be opened"):
        load(gzip.compress(path.read_bytes()), column=column)


def test_hdf5_packing_attributes(path):
    packed = np.round((Y - 0.5) / 1e-4).astype("i2")
    with h5py.File(path, "w") as file:
        file.update({"time": np.arange(30), "sz": packed})
        file["time"].attrs["scale_factor"] = 0.05
        file["sz"].attrs.update(scale_factor=[1e-4], add_offset=0.5, _FillValue=np.int16(-32767))
    data = qd.load_trajectories(path)
    assert (data.times, data.values[0]) == (pytest.approx(T), pytest.approx(Y, abs=1e-4))
    with h5py.File(path, "r+") as file:
        file["sz"][7] = -32767
    assert np.flatnonzero(np.isnan(qd.load_trajectories(path).values)).tolist() == [7]


@pytest.mark.parametrize(("chunks", "message"), [((10,), "only 2 of its 3 chunks"), (None, "row 21.*jumps to zero")])
def test_interrupted_run_is_rejected(path, chunks, message):
    with h5py.File(path, "w") as file:
        file["t"] = T
        file.create_dataset("sz", T.shape, float, chunks=chunks)[:20] = Y[:20]
    with pytest.raises(ValueError, match=message):
        qd.load_trajectories(path)


def test_limits_and_filters_concern_only_loaded_arrays(path):
    with h5py.File(path, "w") as file:
        file.update({"t": T, "sz": Y})
        file.create_dataset("ados", (30, 4_000_000), complex, chunks=(1, 1000))
        unknown_filter = file.create_dataset("packed", (30,), float, compression=32099, allow_unknown_filter=True)
        unknown_filter.id.write_direct_chunk((0,), b"data")
    assert load_values(path) == pytest.approx(Y) and load_values(path, column="sz") == pytest.approx(Y)
    with pytest.raises(ValueError, match="packed is truncated or unreadable"):
        qd.load_trajectories(path, column="packed")


def test_matlab_73_classes_and_cells(path):
    with h5py.File(path, "w", userblock_size=512) as file:

        def add_variable(name, data, matlab_class):
            file[name] = data
            file[name].attrs["MATLAB_class"] = np.bytes_(matlab_class)
            return file[name]

        entries = [np.rec.fromarrays([rho.T.real, rho.T.imag], names="real,imag") for rho in RHO]
        references = [add_variable(f"#refs#/{i}", entry, "double").ref for i, entry in enumerate(entries)]
        add_variable("rho", np.array(references, dtype=h5py.ref_dtype)[:, None], "cell")
        add_variable("note", np.full((30, 1), 97, "u2"), "char")
        add_variable("label", np.ones((6, 1), "u4"), "string")
        add_variable("empty", np.zeros(2, "u8"), "double").attrs["MATLAB_empty"] = 1
    add_user_block(path, b"MATLAB 7.3 MAT-file")
    assert qd.load_trajectories(path, dt=0.05, column="all").states[0] == pytest.approx(RHO)
    with pytest.raises(ValueError, match="note is not numeric: its MATLAB class is char"):
        qd.load_trajectories(path, dt=0.05, column="note")


@pytest.mark.parametrize("do_compression", [False, True])
def test_matlab_cells_structs_and_sparse_matrices(path, do_compression):
    def save(**variables):
        savemat(path, variables, appendmat=False, do_compression=do_compression)

    cells = np.empty(len(T), dtype=object)
    cells[:] = list(RHO)
    save(t=T, rho=cells, L=scipy.sparse.eye(10_000), note="a" * 30)
    assert qd.load_trajectories(path, column="all").states[0] == pytest.approx(RHO)
    cells[3] = np.eye(3)
    save(t=T, rho=cells, purity=NORM)
    with pytest.raises(ValueError, match="rho is not numeric, or its entries differ in size"):
        qd.load_trajectories(path)
    save(steps=np.rec.fromarrays([T, Y], names="t,p"), is_valid=NORM[:3].astype(bool))
    assert load_values(path) == pytest.approx(Y)


def pack_element(data_type, content):
    return struct.pack("<II", data_type, len(content)) + content + bytes(-len(content) % 8)


def test_matlab_object_does_not_hide_the_arrays(path):
    savemat(path, {"t": T, "p": Y}, appendmat=False)
    opaque_class = pack_element(6, struct.pack("<II", 17, 0))
    names = b"".join(pack_element(1, name) for name in (b"label", b"MCOS", b"string"))
    path.write_bytes(path.read_bytes() + pack_element(14, opaque_class + names + pack_element(14, b"")))
    assert load_values(path, column="p") == pytest.approx(Y)
    with pytest.raises(ValueError, match="only MATLAB can read"):
        qd.load_trajectories(path)


def test_compressed_matlab_struct_above_size_limit_is_not_loaded(path):
    savemat(path, {"results": {"t": T, "p": Y}}, appendmat=False)
    content = path.read_bytes()
    compressed = zlib.compress(struct.pack("<II", 14, 2**31) + content[136:])
    path.write_bytes(content[:128] + struct.pack("<II", 15, len(compressed)) + compressed)
    with pytest.raises(ValueError, match="results is larger than the limit of 1 GB"):
        qd.load_trajectories(path)
