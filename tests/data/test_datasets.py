import numpy as np
import pytest
import qutip
from click.testing import CliRunner
from qutip.solver.heom import HEOMSolver

import qdlib as qd
from qdlib.data import fmo
from qdlib.study.paper import choose_problems
from tools import generate_fmo


def list_baths(data):
    return [(system["lam"], system["gamma"], system["temperature"]) for system in data.parameters]


def test_the_spin_boson_cases_are_the_papers():
    for actual, expected in zip(qd.load_dataset("symmetric"), qd.paper_data("symmetric"), strict=True):
        np.testing.assert_array_equal(actual.values, expected.values)
    with pytest.raises(ValueError, match="case must be one of symmetric, asymmetric, fmo, got 'FMO'"):
        qd.load_dataset("FMO")


def test_the_fmo_split_is_fixed_and_separates_the_baths():
    train, test = qd.load_dataset("fmo")
    assert (train.values.shape, test.values.shape) == ((200, 201, 7), (50, 201, 7))
    assert sorted(list_baths(train) + list_baths(test)) == sorted(2 * generate_fmo.BATHS)
    assert not set(list_baths(train)) & set(list_baths(test))
    assert list_baths(test)[::2] == list_baths(test)[1::2]  # the confidence intervals pair them by position
    assert choose_problems(["fmo"])[0].compute_data_hash() == "437be557d4b692d7"  # stored results are named by it


def test_the_fmo_populations_are_physical():
    for data in qd.load_dataset("fmo"):
        assert data.values.min() > -1e-9
        assert data.values.sum(axis=2) == pytest.approx(np.ones((len(data), 201)), abs=1e-7)
        assert list(data.values[:, 0].argmax(axis=1) + 1) == [system["initial_site"] for system in data.parameters]


def test_the_fmo_file_holds_its_version_and_the_documented_errors():
    with np.load(fmo.DATA_FILE) as archive:
        assert archive["format_version"] == fmo.FORMAT_VERSION
        errors = np.c_[archive["reference_baths"], archive["max_error"], archive["mean_error"]]
    guide = (fmo.DATA_FILE.parents[2] / "book" / "guide.md").read_text("utf-8")
    assert len(errors) == len(generate_fmo.REFERENCE_BATHS)
    for row in errors:
        assert "| {:g} | {:g} | {:g} | {:.1e} | {:.1e} |".format(*row) in guide


def solve_with_qutip(bath, pade_count, depth, site, point_count):
    """Solve in rad/ps with QuTiP's own integrator. The unit conversions are independent of the generator's."""
    radians_per_picosecond = 0.1883651567  # of 1 cm⁻¹
    lam, gamma, temperature = radians_per_picosecond * np.array(bath)
    environment = qutip.DrudeLorentzEnvironment(T=0.6950348 * temperature, lam=lam, gamma=gamma)
    expansion, remainder = environment.approximate("pade", Nk=pade_count, compute_delta=True)
    projectors = [qutip.projection(7, index, index) for index in range(7)]
    liouvillian = qutip.liouvillian(qutip.Qobj(radians_per_picosecond * generate_fmo.HAMILTONIAN))
    liouvillian += sum(qutip.system_terminator(projector, remainder) for projector in projectors)
    options = {"progress_bar": False, "atol": 1e-9, "rtol": 1e-9, "method": "vern7"}
    solver = HEOMSolver(liouvillian, [(expansion, projector) for projector in projectors], depth, options=options)
    return np.real(solver.run(projectors[site - 1], 0.005 * np.arange(point_count), e_ops=projectors).expect).T


def test_the_propagator_matches_qutips_integrator():
    populations = generate_fmo.solve_hierarchy((50, 100, 300), pade_count=1, depth=2)
    for actual, site in zip(populations, fmo.INITIAL_SITES, strict=True):
        assert actual == pytest.approx(solve_with_qutip((50, 100, 300), 1, 2, site, 201), abs=1e-7)


@pytest.mark.slow
def test_a_shipped_trajectory_matches_its_generator_and_one_full_hierarchy(tmp_path):
    test = qd.load_dataset("fmo")[1]
    bath = list_baths(test)[0]
    regenerated = generate_fmo.Simulator(tmp_path).compute_populations(bath, generate_fmo.DEPTHS)
    assert regenerated == pytest.approx(test.values[:2], abs=1e-7)
    assert solve_with_qutip(bath, 1, 4, site=1, point_count=41) == pytest.approx(test.values[0, :41], abs=3e-4)


def test_an_interrupted_generation_resumes(tmp_path, monkeypatch):
    solved = []

    def solve_hierarchy(*arguments):
        if len(solved) == 5:
            solved.append(None)
            raise KeyboardInterrupt
        solved.append(arguments)
        return np.zeros((2, 201, 7))

    monkeypatch.setattr(generate_fmo, "solve_hierarchy", solve_hierarchy)
    monkeypatch.setattr(generate_fmo, "BATHS", generate_fmo.REFERENCE_BATHS)
    arguments = [str(tmp_path / "cache"), "--out", str(tmp_path / "fmo.npz")]
    assert "timeout" in CliRunner().invoke(generate_fmo.generate_dataset, [*arguments, "--timeout", "-1"]).stderr
    assert [CliRunner().invoke(generate_fmo.generate_dataset, arguments).exit_code for _ in range(2)] == [1, 0]
    assert len(solved) == len(set(solved)) and (tmp_path / "fmo.npz").exists()
