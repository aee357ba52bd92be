"""The times T and the signal Y that the tests of the readers write in every format."""

import numpy as np

T = 0.05 * np.arange(30)
Y = (np.exp(-T) * np.cos(3 * T)).round(6)


def format_table(row="{t:.2f} {y:.6f}", preamble="", end="\n"):
    """Format T and Y as text. `row` may use the time t, the signal y, the index i and the populations p and q."""
    return preamble + "".join(
        row.format(t=t, y=y, i=i, p=(1 + y) / 2, q=(1 - y) / 2) + end for i, (t, y) in enumerate(zip(T, Y, strict=True))
    )


def make_random_states(levels):
    rng = np.random.default_rng(levels)
    roots = rng.normal(size=(len(T), levels, levels, 2)) @ [1, 1j]
    rho = roots @ roots.conj().swapaxes(1, 2)
    return rho / np.trace(rho, axis1=1, axis2=2)[:, None, None]


def format_columns(header, *columns, form=".17g"):
    rows = (" ".join(f"{value:{form}}" for value in row) for row in zip(*columns, strict=True))
    return "".join(f"{line}\n" for line in (header, *rows) if line)
