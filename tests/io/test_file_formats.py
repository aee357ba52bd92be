import bz2
import gzip
import io
import json
import os
import pickle
import subprocess
import sys
import threading
import zipfile

import h5py
import numpy as np
import openpyxl
import pytest
from scipy.io import savemat

import qdlib as qd
from qdlib.io import file_formats
from tests.io.sample_data import T, Y, format_table

ROWS = np.column_stack([T, Y]).tolist()


def capture_bytes(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def write_hdf5(buffer):
    with h5py.File(buffer, "w") as file:
        file.update({"t": T, "p": Y})


def write_zip(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("run.csv", "0,1")


def make_workbook(**rows_by_title):
    workbook = openpyxl.Workbook()  # its first sheet stays empty
    for title, rows in rows_by_title.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return capture_bytes(workbook.save)


CONTENTS = {
    "text": format_table().encode(),
    "npy": capture_bytes(lambda buffer: np.save(buffer, ROWS)),
    "npz": capture_bytes(lambda buffer: np.savez(buffer, t=T, p=Y)),
    "hdf5": capture_bytes(write_hdf5),
    "mat": capture_bytes(lambda buffer: savemat(buffer, {"t": T, "p": Y})),
    "xlsx": make_workbook(data=[["t", "p"], *ROWS]),
    "json": json.dumps({"t": T.tolist(), "p": Y.tolist(), "beta": 0.5, "tags": ["a", "b"]}, indent=1).encode(),
    "json records": json.dumps([{"t": t, "p": y} for t, y in ROWS]).encode("utf-16"),
    "json rows": json.dumps(ROWS, indent=1).encode(),
}


@pytest.mark.parametrize("name", CONTENTS)
@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_every_format_from_a_file(load, name, encode):
    data = load(encode(CONTENTS[name]))
    assert (data.times, data.values[0]) == (pytest.approx(T), pytest.approx(Y))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("name", CONTENTS)
def test_every_format_from_a_pipe(tmp_path, name):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[CONTENTS[name]], daemon=True).start()
    assert qd.load_trajectories(pipe).values[0] == pytest.approx(Y)


@pytest.mark.parametrize("name", [name for name in CONTENTS if name != "text"])
@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_truncated_file_is_rejected(load, name, encode):
    content = encode(CONTENTS[name])
    with pytest.raises(ValueError, match="truncated"):
        load(content[: len(content) // 4 * 2], dt=0.05)


@pytest.mark.parametrize(
    "content",
    [
        '{"t": [0, 1, 2], "p": [1, null, 3]}',
        *(make_workbook(data=[["t", "p"], [0, 1], [1, cell], [2, 3]]) for cell in (None, "#DIV/0!", "#N/A")),
    ],
    ids=["json", "empty cell", "#DIV/0!", "#N/A"],
)
def test_missing_values(load, content):
    np.testing.assert_array_equal(load(content).values, [[1, np.nan, 3]])


def test_transposed_workbook(load):
    data = load(make_workbook(data=[["Kinetics"], ["t", *T], ["p", *Y]]), time="first-row")
    assert (data.signal_names, data.times, data.values[0]) == (("p",), pytest.approx(T), pytest.approx(Y))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps(ROWS), "this is a pickle"),
        (bz2.compress(CONTENTS["text"]), "decompress it"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "save it as .xlsx"),
        (capture_bytes(write_zip), "ZIP archive is neither"),
        ('{"t": [0, 1, 2], "p": [1, 2, 3], "p": [4, 5, 6]}', "'p' occurs more than once"),
        ('{"t": [0, 1, 2], "p": [1, "?", 3], "norm": [1, 1, 1]}', "p is not numeric"),
        (make_workbook(data=[["t", "p"], *ROWS[:3], [0.15, "overflow"]]), "row 5: column 2 holds 'overflow'"),
        (make_workbook(data=[["t", "p"], ["n/a", 1], *ROWS[1:]]), "row 2: it is neither a header nor numbers"),
        (make_workbook(data=[["t", "q", "p"], *([t, y, "=1-B2"] for t, y in ROWS)]), "row 2: a formula has no stored"),
        (make_workbook(data=[["n/a", 1], *ROWS[1:]]), "row 1: it is neither a header nor numbers"),
        (make_workbook(notes=[["no data"]]), "no sheet has 2 rows of numbers"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_errors_name_the_cause(load, content, message):
    with pytest.raises(ValueError, match=message):
        load(content)


@pytest.mark.parametrize("content", [gzip.compress(CONTENTS["text"] * 100), CONTENTS["xlsx"]], ids=["gzip", "xlsx"])
def test_size_limit_applies_to_uncompressed_content(load, monkeypatch, content):
    monkeypatch.setattr(file_formats, "MAX_BYTES", 2 * len(content))
    with pytest.raises(ValueError, match="larger than the limit"):
        load(content)


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["Run 3"], ["beta", 0.5], [], ["time", "p"], ["fs", "a.u."], *ROWS],
        [[], [None, "t", "p"], *([None, *row] for row in ROWS)],
        [[None, "t", "p"], *([index, *row] for index, row in enumerate(ROWS))],
        [["t", "p", "note"], *([str(t), str(y), "fine"] for t, y in ROWS)],
    ],
    ids=["no header", "title and units", "offset", "pandas index", "numbers as text"],
)
def test_workbook_layouts(load, rows):
    data = load(make_workbook(data=rows))
    assert (data.times, data.values[0]) == (pytest.approx(T), pytest.approx(Y))


def test_workbook_numbers_are_not_reinterpreted(load):
    assert load(make_workbook(data=[[0, 1.234], [1, 990]])).values[0].tolist() == [1.234, 990]


def test_workbook_with_several_sheets(load):
    content = make_workbook(first=ROWS, second=[[t, -y] for t, y in ROWS])
    with pytest.raises(ValueError, match="several sheets.*sheet=: first, second"):
        load(content)
    with pytest.raises(ValueError, match="no sheet is called 'third'"):
        load(content, sheet="third")
    assert load(content, sheet="second").values[0] == pytest.approx(-Y)


def test_reading_text_imports_no_other_reader(tmp_path):
    (tmp_path / "run.dat").write_bytes(CONTENTS["text"])
    program = "import sys, qdlib.cli; qdlib.load_trajectories('run.dat'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).split()
    assert not {"h5py", "matplotlib", "openpyxl", "pandas", "scipy"} & set(modules)
