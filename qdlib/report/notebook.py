"""What every notebook starts with: validated parameters, the figure style, and functions that display text."""

import re
from typing import TYPE_CHECKING, Any, NamedTuple

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display
from matplotlib_inline.backend_inline import set_matplotlib_formats
from pydantic import TypeAdapter, ValidationError

from ..plot import STYLE
from ..study.provenance import SOURCE_HASH

if TYPE_CHECKING:
    from ..study.runner import Runner

DECLARATION_PATTERN = re.compile(r"(?m)^(\w+): (Optional\[)?(list\[)?(str|int|float|bool)\]* = ")
ASSIGNMENT_PATTERN = re.compile(r"(?m)^(\w+) = ")
INJECTED_CELL_HEADER = "# Parameters\n"  # of the cell that papermill inserts
SCALAR_TYPES = {"str": str, "int": int, "float": float, "bool": bool}
RUNNER_PARAMETERS = ("folder", "recompute", "scheduler")
DATA_PARAMETERS = (
    *("history", "n_train", "noise", "observable", "files", "time", "dt"),
    *("epsilon", "lam", "gamma", "beta"),
)


class Declaration(NamedTuple):
    """The annotation of a notebook parameter."""

    scalar_type: type
    is_optional: bool
    is_list: bool


def _find_declarations(cells: list[str]) -> dict[str, Declaration]:
    """Parse the annotations from the text of `cells`, because Python 3.14 discards them when a cell ends."""
    return {
        name: Declaration(SCALAR_TYPES[type_name], bool(optional_prefix), bool(list_prefix))
        for name, optional_prefix, list_prefix, type_name in DECLARATION_PATTERN.findall("\n".join(cells))
    }


def _convert_scalar(value: Any, scalar_type: type) -> Any:
    """papermill passes "false" as a string, and the name of a file or column such as 2 as a number."""
    if scalar_type is str or isinstance(value, bool):
        value = str(value)
    return TypeAdapter(scalar_type).validate_python(value)


def _convert_list(value: Any, scalar_type: type) -> list:
    """papermill passes "a,b" as one string."""
    items = value if isinstance(value, list | tuple) else str(value).removeprefix("[").removesuffix("]").split(",")
    return [_convert_scalar(str(item).strip(" '\""), scalar_type) for item in items if str(item).strip()]


def _convert_parameter(name: str, value: Any, declaration: Declaration) -> Any:
    if value is None:
        if not declaration.is_optional:
            raise ValueError(f"parameter {name!r} needs a value")
        return None
    convert = _convert_list if declaration.is_list else _convert_scalar
    try:
        converted = convert(value, declaration.scalar_type)
    except ValidationError as error:
        raise ValueError(f"parameter {name!r}: {error.errors()[0]['msg']}, got {value!r}") from None
    if converted == []:
        raise ValueError(f"parameter {name!r} must not be empty")
    return converted


def initialize_notebook(namespace: dict[str, Any]) -> None:
    """Convert the parameters in a notebook's `namespace` to their annotated types, in place, and set the style.

    Raises ValueError if a parameter is unknown or has an invalid value.
    """
    cells = namespace.get("In", [])
    declarations = {name: declaration for name, declaration in _find_declarations(cells).items() if name in namespace}
    injected_code = "".join(cell for cell in cells if cell.startswith(INJECTED_CELL_HEADER))
    for name in ASSIGNMENT_PATTERN.findall(injected_code):
        if name not in declarations:
            raise ValueError(f"unknown parameter {name!r}; this notebook takes: {', '.join(declarations)}")
    for name, declaration in declarations.items():
        namespace[name] = _convert_parameter(name, namespace[name], declaration)
    set_matplotlib_formats("retina")
    plt.rcParams.update(STYLE)
    pd.set_option("display.max_rows", 200, "display.max_columns", 50, "display.width", 200, "display.max_colwidth", 400)


def get_study_options(namespace: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of `Study` that a notebook's parameters give: the data, the seed and the runner's."""
    seed = namespace.get("seed")
    return {
        **{name: namespace[name] for name in RUNNER_PARAMETERS if name in namespace},
        "seeds": None if seed is None else [seed],
        "data": {name: namespace.get(name) for name in DATA_PARAMETERS},
    }


def display_result_origin(runner: "Runner") -> None:
    """Display a note if `runner` reused published results that other code than the installed qdlib computed."""
    versions = {
        result.environment["packages"].get("qdlib", "?")
        for result in runner.reused.values()
        if result.source_hash != SOURCE_HASH and result.environment
    }
    if versions:
        display_markdown(
            f"These are the book's results, made by other code than yours (qdlib {', '.join(sorted(versions))}): "
            "set `recompute` to compute them with yours."
        )


def display_markdown(text: str) -> None:
    """Display `text` as Markdown, for prose whose numbers come from results."""
    display({"text/markdown": text, "text/plain": text}, raw=True)


def display_table(table: pd.DataFrame, index: bool = False) -> None:
    """Display a `table` whose cells are already formatted, with its index if `index` is set."""
    display_markdown(table.astype(object).fillna("").to_markdown(index=index, disable_numparse=True))
