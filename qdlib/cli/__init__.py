"""The command line: a thin layer over the library."""

import click

from . import analysis, forecasting, simulating, study, training
from .errors import ErrorHandlingGroup


@click.group(
    cls=ErrorHandlingGroup,
    commands=[*forecasting.COMMANDS, *analysis.COMMANDS, *training.COMMANDS, *simulating.COMMANDS, *study.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="qdlib")
def main() -> None:
    """Forecast an open quantum system from the start of its dynamics."""
