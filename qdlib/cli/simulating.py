"""The commands that solve the spin-boson model."""

from pathlib import Path
from typing import Any

import click

import qdlib as qd

from ..io.paths import check_export_path
from ..io.writers import format_times, write_csv
from .common import OUTPUT_PATH, option, out_option, print_status


@click.command()
@option("--epsilon", type=float, required=True, help="Bias ε in H = ε σz + Δ σx.")
@option("--delta", default=1.0, help="Tunnelling Δ.")
@option("--lam", type=float, required=True, help="Reorganisation energy λ.")
@option("--gamma", type=float, required=True, help="Cut-off frequency γ.")
@option("--beta", type=float, required=True, help="Inverse temperature β.")
@option("--t-max", default=20.0, help="The last time.")
@option("--dt", default=0.1, help="The time step of the output.")
@option("--observable", type=click.Choice(["sx", "sy", "sz"]), default="sz", help="The spin component.")
@option("--tol", default=1e-5, help="The largest error to allow.")
@out_option
def simulate(t_max: float, dt: float, observable: Any, tol: float, out: Path | None, **parameters: float) -> None:
    """Solve the spin-boson model exactly."""
    if out:
        check_export_path(out)
    solution = qd.simulate(qd.SpinBoson(**parameters), t_max, dt, observable=observable, tol=tol)
    write_csv(out, ["t", observable], zip(format_times(solution.times), solution.values[0].tolist(), strict=True))
    print_status(f"Estimated error: {solution.error[0]:.1e}")


@click.command()
@option("--out", type=OUTPUT_PATH, default="spin_boson.npz", help="The file to write.")
def data(out: Path) -> None:
    """Simulate the shipped data set again."""
    from ..physics.dataset import regenerate_dataset

    check_export_path(out)
    regenerate_dataset(out)
    click.echo(f"Saved {out}")


COMMANDS = (simulate, data)
