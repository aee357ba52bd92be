"""Progress bars."""

from collections.abc import Iterable
from typing import Any


def create_progress_bar(items: Iterable | None, label: str, show: bool, **options: Any) -> Any:
    """Return a tqdm progress bar on standard error, hidden unless `show`. `options` go to tqdm."""
    from tqdm import tqdm

    return tqdm(items, label, disable=not show, **options)
