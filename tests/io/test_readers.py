import io
import os
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import qdlib as qd
from qdlib.data.provenance import ColumnLabel, Provenance
from tests.io.sample_data import T, Y, format_table, make_random_states

PUBLISHED_DIRECTORY = Path(os.environ.get("QDLIB_PUBLISHED_DATA", "missing"))


FORMATS = {
    "plain": format_table(),
    "csv": format_table("{t:.2f},{y}", "t,sz\n"),
    "comma and space": format_table("{t:.2f}, {y}"),
    "tabs": format_table("{t:.2f}\t{y}", "time (fs)\tmy signal\n"),
    "aligned": format_table("  {t:8.3f}   {y:12.6f}  "),
    "semicolons, decimal commas": format_table("{t:.2f};{y}", "t;y\n").replace(".", ","),
    "spaces, decimal commas": format_table().replace(".", ","),
    "quoted decimal commas": format_table('"{t:.2f}","{y}"').replace(".", ","),
    "fortran": format_table("{t:.6E} {y:.8E}").replace("E", "D"),
    "titles": format_table(preamble="Run 3 of 2024\n2024 results, final\n\n# t sz\n"),
    "parameters above": format_table(preamble="gamma 2\nbeta 0.5\n"),
    "blank rows": format_table("{t:.2f},{y}", end="\n\n,\n"),
    "trailing separators": format_table("{t:.2f},{y},,", "t,y,,\n"),
    "inline comments": format_table("{t:.2f} {y} # note"),
    "crlf and bom": format_table(preamble="\ufefft y\r\n", end="\r\n"),
    "utf-16": format_table("{t:.2f}\t{y}", "t\t⟨σz⟩\n").encode("utf-16"),
    "windows-1252": format_table(preamble="Température: 25 °C\n").encode("cp1252"),
    "unicode minus": format_table().replace("-", "−"),
    "no last newline": format_table().rstrip(),
    "authors": format_table("{t:.18e} {p:.18e} {q:.18e} {y:.18e}"),
    "pandas index": format_table("{i},{t:.2f},{y}", ",t,signal\n"),
    "time second": format_table("{y},{t:.2f}", "signal,Time\n"),
    "three components": format_table("{t:.2f},0,0,{y}", "t,sx,sy,sz\n"),
    "own output": format_table("{t:.2f},{y},,", "t,value,lower,upper\n"),
    "empty columns": format_table("{t:.2f},{p},,{y},", "t,up,up_lower,sz,sz_lower\n"),
    "complex": format_table("({t:.2f}+0j) ({y}+1e-18j)"),
    "a column of words": format_table("{t:.2f},{y},fine", "t,y,status\n"),
    "tabs that align": format_table("\t{t:.2f}\t\t{y}", "\tt\t\ty\n"),
    "pandas index, tabs": format_table("{i}\t{t:.2f}\t{y}", "\tt\ty\n"),
    "a title that ends in time": format_table(preamble="# elapsed time\n"),
    "parameters, commas": format_table("{t:.2f},{y}", "# T=300, eps=1\n"),
    "populations with loss": "".join(
        f"{t:.2f} {(s + y) / 2} {(s - y) / 2} {y}\n" for t, y, s in zip(T, Y, np.exp(-T / 2), strict=True)
    ),
    "json metadata above": format_table(preamble='{"beta": 0.5}\n'),
    "section title": format_table(preamble="[results]\n"),
    "real array": np.column_stack([T, Y]),
}


@pytest.mark.parametrize("form", FORMATS)
def test_equivalent_formats_give_the_same_values(load, form):
    data = load(FORMATS[form])
    assert data.times == pytest.approx(T, abs=1e-12)
    assert data.values[0] == pytest.approx(Y, abs=1e-12)


@pytest.mark.parametrize("content", [format_table("{y}"), format_table("{y}", "sz\n").replace(".", ","), Y])
def test_single_column_with_dt(load, content):
    data = load(content, dt=0.05)
    assert (data.dt, data.values[0]) == (pytest.approx(0.05), pytest.approx(Y))


@pytest.mark.parametrize(("dt", "form"), [(1 / 30, ".3f"), (0.125, ".2f"), (0.025, ".2f"), (np.pi / 7, ".4g")])
def test_step_is_recovered_from_rounded_times(load, dt, form):
    assert load("".join(f"{i * dt:{form}} 1\n" for i in range(200))).dt == pytest.approx(dt, rel=2e-5)


def test_columns_are_selected_by_name_or_number(load, tmp_path):
    content = format_table("{t:.2f} {p} {y}", "t up Signal\n")
    with pytest.raises(ValueError, match=r"column=.*2 \(up\), 3 \(Signal\)"):
        load(content)
    for column in 3, "3", "signal":
        data = load(content, column=column)
        assert data.values[0] == pytest.approx(Y)
        assert data.names == (str(tmp_path / "run.dat"),)
        assert data.provenance == (Provenance(ColumnLabel("t", 1), None, (ColumnLabel("Signal", 3),)),)
        assert str(data.provenance[0]) == "time: column 1, t; signal: column 3, Signal"
    for name in "beta=2", "0.5":
        assert load(format_table("{t:.2f},{p},{y}", f"t,other,{name}\n"), column=name).values[0] == pytest.approx(Y)
    with pytest.raises(ValueError, match="several signals"):
        load(format_table("{t:.2f} {y} {y} {y}"))


def test_density_matrices(load):
    rho = np.column_stack([T, (1 + Y) / 2, 0.1 - 0.2j + 0 * T, 0.1 + 0.2j + 0 * T, (1 - Y) / 2])
    data = load(rho, "2_epsilon-1.0_Delta-1.0_lambda-0.3_gamma-10.0_beta-0.5.npy")
    assert data.values[0] == pytest.approx(Y)
    assert data.parameters == ({"epsilon": 1, "delta": 1, "lam": 0.3, "gamma": 10, "beta": 0.5},)
    assert load(rho, column="sy").values[0] == pytest.approx(0.4)
    assert load(rho, column="all").states[0] == pytest.approx(rho[:, 1:].reshape(-1, 2, 2))


@pytest.mark.parametrize("levels", [3, 7])
def test_larger_states_are_read_whole(load, levels):
    rho = make_random_states(levels)
    flat = np.column_stack([T, rho.reshape(len(T), -1)])
    assert load(flat).states[0] == pytest.approx(rho)
    assert load(flat, column=3).values[0] == pytest.approx(rho[:, 2, 2].real)
    assert load(flat, column=["site2", 1]).values[0] == pytest.approx(rho[:, [1, 0], [1, 0]].real)
    with pytest.raises(ValueError, match="read alone"):
        load(flat, column=["all", 1])
    flat[7, 2] = np.nan
    assert np.flatnonzero(np.isnan(load(flat).values[0]).any(axis=1)).tolist() == [7]


def test_column_numbers_select_state_elements_in_text(load):
    rho = make_random_states(2)
    np.savetxt(text := io.StringIO(), rho.reshape(-1, 4))
    assert load(text.getvalue(), dt=0.05, column="all").states[0] == pytest.approx(rho)
    assert load(text.getvalue(), dt=0.05, column=4).values[0] == pytest.approx(rho[:, 1, 1].real)
    assert load(text.getvalue(), dt=0.05, column=2).complex_values[0] == pytest.approx(rho[:, 0, 1])


def test_several_signals(load):
    content = format_table("{i},{t:.2f},{p},{q},{y}", "step,t,up,down,z\n")
    everything, two = load(content, column="all"), load(content, column=["z", 3])
    assert everything.signal_names == ("up", "down", "z") and two.signal_names == ("z", "up")
    assert two.values[0] == pytest.approx(np.column_stack([Y, (1 + Y) / 2]))
    assert everything.values[0][:, [2, 0]] == pytest.approx(two.values[0])


def test_files_need_the_same_signals(load, tmp_path):
    load(format_table("{t:.2f},{p},{q}", "t,up,down\n"), "a.csv", column="all")
    load(format_table("{t:.2f},{q},{p}", "t,down,up\n"), "b.csv", column="all")
    with pytest.raises(ValueError, match="same order"):
        qd.load_trajectories(tmp_path / "*.csv", column="all")
    first, second = qd.load_trajectories(tmp_path / "*.csv", column=["up", "down"]).values
    assert (first == second).all()
    load(format_table("{t:.2f} {y}+0j"), "a.dat")
    load(format_table("{t:.2f} {y}j"), "b.dat")
    assert qd.load_trajectories(tmp_path / "*.dat").complex_values == pytest.approx(np.array([Y, 1j * Y]))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (format_table("{i} {t:.2f} {y}"), {"time": 2}, "could be time.*time="),
        (format_table("{t:.2f},{i}0,{y}", "t_fs,t_au,y\n"), {"time": "t_fs", "column": "y"}, "could be time"),
        (format_table("{y} {t:.2f}"), {"time": 2}, "no column is evidently time"),
        (format_table("{i},{y}", ",y\n"), {"dt": 0.05}, "no column is evidently time.*dt="),
        (format_table("{i},{y}", "step,y\n"), {"dt": 0.05}, "no column is evidently time"),
        (format_table("{i} {y}"), {"dt": 0.05, "time": "none"}, None),
    ],
)
def test_ambiguous_time_column_is_rejected_unless_selected(load, content, options, message):
    with pytest.raises(ValueError, match=message or "time='none'"):
        load(content, **({} if message else {"dt": 0.05}))
    data = load(content, **options)
    assert (data.times, data.values[0]) == (pytest.approx(T), pytest.approx(Y))


def test_dt_with_missing_row_or_increasing_population(load):
    assert load(replace_line(5, ""), dt=0.05).times == pytest.approx(np.delete(T, 4))
    rising = 1 - np.exp(-3 * T) ** 4
    assert load(np.column_stack([rising, 1 - rising]), dt=0.05, column=1).values[0] == pytest.approx(rising)


@pytest.mark.parametrize(("gap", "line"), list(product(['""', "#N/A", "#DIV/0!", "NA", "nan"], [2, 9])))
def test_a_missing_value_never_shifts_the_times(load, gap, line):
    lines = format_table("{y}", "sz\n").splitlines()
    lines[line - 1] = gap
    expected = np.where(np.arange(len(Y)) == line - 2, np.nan, Y)
    np.testing.assert_array_equal(load("\n".join([*lines, ""]), dt=0.05).values[0], expected)


def test_blank_line_without_times_is_rejected(load):
    with pytest.raises(ValueError, match="line 3: the row is empty"):
        load("1.0\n0.9\n\n0.7\n0.6\n", dt=0.05)


def test_thousands_separators(load):
    assert load("t;n\n0;1.800\n1;1.234\n2;990\n").values[0].tolist() == [1800, 1234, 990]
    for cells in "1,800.5\t990.5", "1.800,5\t990,5", "1 800,5\t990,5":
        assert load("t\tn\n0\t{}\n1\t{}\n".format(*cells.split("\t"))).values[0].tolist() == [1800.5, 990.5]
    assert load("0 101.325\n1 100\n2 99.5\n").values[0].tolist() == [101.325, 100, 99.5]
    assert load("0 101.325\n1 100\n").values[0].tolist() == [101.325, 100]
    assert load("Counts\n0,900\n1,879\n2,845\n", dt=1).values[0].tolist() == [900, 879, 845]
    with pytest.raises(ValueError, match="line 1.*thousands separator"):
        load("0\t1,800\n1\t1,758\n")


@pytest.mark.parametrize("filler", [" ", "(", "1 ", "a", '" '])
def test_long_titles(load, filler):
    assert load(format_table(preamble=f"# a{filler * 50_000} b\n")).values[0] == pytest.approx(Y)


SAMPLE_DIRECTORY = Path(__file__).parent / "samples"
SAMPLES = {  # the options, the time step, and the second value
    "R_write_table.txt": ({"column": 3}, 0.1, 0.947936),
    "complex5.npy": ({"column": 4}, 0.1, 0.947936),
    "fit_resid.dat": ({"column": "data"}, 0.1, 0.947936),
    "grace_end_mark.xvg": ({}, 1, 0.870409),
    "hdr_then_note.dat": ({}, 0.1, 0.947936),
    "int_counts.csv": ({"dt": 1}, 1, 879),
    "iteration_column.dat": ({"column": 3}, 0.02, 0.904837),
    "no_time_column.dat": ({"dt": 0.1, "column": 1}, 0.1, 0.870409),
    "one_col_excel_NA.csv": ({"dt": 0.1}, 0.1, 0.947936),
    "one_col_pandas_nan.csv": ({"dt": 0.1}, 0.1, 0.947936),
    "pandas_index_tau.csv": ({}, 0.1, 0.947936),
    "repeated_start.dat": ({}, 0.5, 0.389418),
    "small4.dat": ({"column": "signal"}, 0.1, 0.947936e-4),
    "spaced_names.dat": ({"column": "pop( 2)"}, 1, 0.12959),
    "temperature_first.csv": ({}, 0.1, 0.947936),
    "thousands.tsv": ({}, 1, 1758),
    "tindex.csv": ({}, 0.1, 0.947936),
    "title_sz.dat": ({"column": 2}, 0.1, 0.947936),
    "title_with_parameters.dat": ({}, 0.1, 0.947936),
    "utf8_minus.csv": ({"dt": 0.1}, 0.1, 0.980249),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_samples(name):
    options, step, second = SAMPLES[name]
    data = qd.load_trajectories(SAMPLE_DIRECTORY / name, **options)
    assert (data.times[0], data.dt, data.values[0, 1]) == pytest.approx((0, step, second), rel=1e-6)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        *((name, {}, "several signals") for name in ("complex5.npy", "fit_resid.dat", "small4.dat", "title_sz.dat")),
        ("title_sz.dat", {"column": "sz"}, "no signal is called"),
        ("no_time_column.dat", {"dt": 0.1}, "several signals.*: 1, 2$"),
    ],
)
def test_ambiguous_samples_are_rejected(name, options, message):
    with pytest.raises(ValueError, match=message):
        qd.load_trajectories(SAMPLE_DIRECTORY / name, **options)


def replace_line(line, text):
    lines = format_table().splitlines(keepends=True)
    lines[line - 1] = text
    return "".join(lines)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("t,y\n", "no line holds numbers"),
        (replace_line(5, "0.20 inf\n"), "line 5: the value is infinite"),
        (replace_line(5, "0.20 oops\n"), "line 5: column 2 holds 'oops'"),
        (replace_line(1, "N/A 1.0\n"), "line 1.*neither a header"),
        ("t,n\nn/a,900\n1,879\n2,845\n", "line 2.*neither a header"),
        ("t\ty\nabout 0.0\t1.0\n0.1\t0.9\n0.2\t0.8\n", "line 2.*neither a header"),
        (replace_line(5, "0.20 (0.5)\n"), "line 5.*not a number"),
        (replace_line(5, "0.15 1.0\n"), "line 5: the time 0.15 repeats"),
        (replace_line(5, "nan 1.0\n"), "line 5: it has a value, but its time is missing"),
        (replace_line(5, "0.12 1.0\n"), "line 5: the time 0.12 is before 0.15"),
        (replace_line(5, "0.20 1,234\n"), "line 5.*decimal mark"),
        (replace_line(30, "1.45"), "line 30.*truncated"),
        (format_table()[:-4], "line 30.*truncated"),
        (format_table("{y}"), "dt="),
        ("".join(f"{i} {t:.2f} 1\n" for i, t in enumerate(np.delete(T, 9))), "could be time"),
        ("".join(f"{i} {t**2} 1\n" for i, t in enumerate(T)), "could be time"),
        ("t\n0\n.1\n.2\n", "no signal"),
        (format_table("{t:.2f},{p},oops", "t,norm,sz\n"), "line 2: column 3 holds 'oops'"),
        (format_table("{t:.2f},{p},{y}f0", "t,norm,y\n"), r"several signals.*3 \(y\)"),
        (format_table("{t:.2f} {y} + 0.5*k"), "line 1: a sign stands apart"),
        (format_table("{t:.2f};{y}").replace(".", ",") + "1,50;(0,5)\n", "line 31.*parentheses"),
        (" ".join(map(str, T)) + "\n" + " ".join(map(str, Y)) + "\n", "line 1.*transposed"),
        (" ".join(map(str, T)) + "\n500 " + " ".join(map(str, Y)) + "\n", "line 1.*transposed"),
        (format_table("{t:.2f},nan", "t,y\n"), "every value in column 2, y is missing"),
        (b"PK\x03\x04\x00\x00\x00\xff\x00\x01" * 20, "truncated"),
        (b"\x7fELF\x00\x00\x00\xff\x00\x01" * 20, "not a text table"),
        (np.array([{"a": 1}]), "not numeric"),
        (b"\x93NUMPY\x01\x00", "truncated"),
        (b"0 1\n" * 2_000_002, "limit of 2,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_errors_name_file_location_and_cause(load, content, message):
    with pytest.raises(ValueError, match=f"run.dat.*{message}"):
        load(content)


@pytest.mark.parametrize(
    "row",
    [
        "{t:.2f}\t{y} + {p}im",
        "{t:.2f}   {y:.6f} + {p:.7f}i",
        "{t:.2f},{y}+{p}i",
        "{t:.2f} ({y},{p})",
        "  {t:.2f}  ( {y:.6E} ,  {p:.7E})",
        "{t:.2f},({y},{p})",
        '{t:.2f},"({y},{p})"',
        "{t:.2f} {y} + {p}*I",
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_complex_numbers_of_other_languages(load, row, sign):
    if sign < 0:
        row = row.replace("+", "-") if "+" in row else row.replace("{p", "-{p")
    data = load(format_table(row, "# t c\n"))
    assert data.complex_values[0] == pytest.approx(Y + sign * 0.5j * (1 + Y))


@pytest.mark.parametrize(
    ("header", "column", "name"),
    [
        ("t σx σz", "σz", "σz"),
        ("# coding: latin-1\n# t ρ₁₁ ρ₂₂", "ρ₂₂", "ρ22"),
        ("# 1:Time[fs] 2:Jx[a.u.] 3:Jz[a.u.]", "Jz", "Jz[a.u.]"),
        ("#   Time [fs] re(dip) x [a.u.] re(dip) y [a.u.]", "re(dip) y", "re(dip) y[a.u.]"),
    ],
)
def test_header_names_select_columns(load, header, column, name):
    data = load(format_table("{t:.2f} {p} {y}", header + "\n"), column=column)
    assert data.signal_names == (name,) and data.values[0] == pytest.approx(Y)


@pytest.mark.parametrize("has_row_numbers", [False, True])
def test_comment_with_a_value_is_not_a_header(load, has_row_numbers):
    rows = (f"{number}\t{y}\n" if has_row_numbers else f"{y}\n" for number, y in enumerate(Y, 1))
    data = load("% time step: 0.25\n" + "".join(rows), dt=0.25)
    assert data.provenance[0].signals[0].name == "" and data.values[0] == pytest.approx(Y)


def test_percentages_are_not_taken_for_time(load):
    percent = 100 * np.exp(-T)
    data = load("".join(f"{5 * i} {p:.1f} {100 - p:.1f}\n" for i, p in enumerate(percent)), column=2)
    assert data.dt == 5 and data.values[0] == pytest.approx(percent, abs=0.05)


def test_zero_padding_is_rejected(load):
    with pytest.raises(ValueError, match="row 21: the signal jumps to zero"):
        load(np.column_stack([T, np.where(T < 0.99, Y, 0)]))


@pytest.mark.parametrize(
    "signal",
    [
        lambda t: np.maximum(0, np.exp(-t) - 0.3),
        lambda t: np.exp(-t).round(2),
        lambda t: np.where(t < 15, np.exp(-t), 0),
        lambda t: np.random.default_rng(0).poisson(100 * np.exp(-t)),
    ],
    ids=["clipped", "rounded", "thresholded", "counts"],
)
def test_signal_that_reaches_zero_is_read(load, signal):
    times = np.linspace(0, 20, 401)
    assert load(np.column_stack([times, signal(times)])).values[0] == pytest.approx(signal(times))


def test_files_are_compared_by_signal_names(load, tmp_path):
    load(format_table("{t:.2f} {y} {p}", "# t sz sx\n"), "a.dat")
    load(format_table("{t:.2f} {q} {y}", "# t sy sz\n"), "c.dat")
    assert qd.load_trajectories(tmp_path / "*.dat").values == pytest.approx(np.array([Y, Y]))
    load(format_table("{t:.2f} {y} {p}"), "b.dat", column=2)
    assert len(qd.load_trajectories(tmp_path / "[ab].dat", column="all")) == 2
    for column in "all", 2:
        with pytest.raises(ValueError, match="a.dat.*c.dat.*differ in their signals"):
            qd.load_trajectories(tmp_path / "*.dat", column=column)


def test_titles_may_differ_if_columns_are_numbered(load, tmp_path):
    for name in "AB":
        load(format_table(preamble=f"# sample {name}\n"), f"{name}.dat")
    with pytest.raises(ValueError, match="give their numbers"):
        qd.load_trajectories(tmp_path / "*.dat")
    assert len(qd.load_trajectories(tmp_path / "*.dat", column=2)) == 2


def test_many_files(load, tmp_path):
    load(format_table(), "a[1].dat")
    load("".join(format_table().splitlines(keepends=True)[:20]), "b.dat")
    assert qd.load_trajectories(tmp_path / "*.dat").lengths.tolist() == [30, 20]
    load(format_table("{i} {y}"), "c.dat")
    with pytest.raises(ValueError, match="c.dat.*one time grid"):
        qd.load_trajectories(tmp_path / "*.dat")
    with pytest.raises(FileNotFoundError):
        qd.load_trajectories(tmp_path / "*.csv")


needs_published = pytest.mark.skipif(not PUBLISHED_DIRECTORY.is_dir(), reason="QDLIB_PUBLISHED_DATA names no directory")


@needs_published
@pytest.mark.parametrize(
    ("name", "dt", "step", "shape"),
    [
        ("gpaw_na2_dm.dat", None, 0.41341373, (2001, 4)),
        ("mctdh_auto", None, 0.02, (630, 3)),
        ("mctdh_pyrazine.dat", None, 0.5, (241, 2)),
        ("mfe_rho_0.txt", 0.1, 0.1, (2025, 4)),
        ("mlqd_fmo_lam10_130K.npy", None, 5, (2001, 64)),
        ("mpsheom_long_path0.hdf5", None, 0.0005, (20003, 4)),
        ("octopus_multipoles", None, 0.0015067223, (11, 4)),
        ("pyrho_heom_fmo_300K.dat", None, 1, (1000, 7)),
        ("quantumdynamicsjl_quapi.out", None, 0.1, (251, 9)),
        ("renormalizer_emission.npy", 30, 30, (3000, 2)),
    ],
)
def test_files_of_other_codes(name, dt, step, shape):
    data = qd.load_trajectories(PUBLISHED_DIRECTORY / "other-codes" / name, column="all", dt=dt)
    assert (data.dt, data.values[0].shape) == (pytest.approx(step), shape)


@needs_published
@pytest.mark.parametrize("pattern", ["qd3set/*beta-0.1.npy", "authors-test-set/*lambda-0.1*beta-0.1.dat"])
def test_published_files_share_our_conventions(pattern):
    published = qd.load_trajectories(PUBLISHED_DIRECTORY / pattern)
    simulated = qd.simulate([qd.SpinBoson(**p) for p in published.parameters], published.times[-1], published.dt)
    assert np.abs(simulated.values - published.values).max() < 1e-2
