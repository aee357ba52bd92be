"""Comparing the names of columns, and recognizing those of error bars."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

UNIT_SUFFIX = re.compile(r"[(\[][^(\[]*[)\]]$")
ELEMENT_SUFFIX = re.compile(r"(_\d+)+$")  # as in rho_1_2
ERROR_TERM = (
    r"(?:(?:std?|standard|stat)[-_.]?)?err(?:or)?s?(?:_?bars?)?|(?:std?|standard)[-_.]?dev(?:iations?|s|\.)?|std[s.]?|sem|"
    r"unc(?:ert(?:aint(?:y|ies))?)?|±|\+/?-"
)
AMBIGUOUS_TERM = r"sigmas?|σ|s[de]"  # also a width, a Pauli operator or stimulated emission
AMBIGUOUS_PREFIX = rf"{AMBIGUOUS_TERM}|d|delta|δ"  # also a derivative or a difference
ERROR_NAME = re.compile(rf"(?:{ERROR_TERM}|{AMBIGUOUS_PREFIX}).*|.*(?:{ERROR_TERM}|{AMBIGUOUS_TERM})[)\]]?")
MEAN_TERMS = ("mean", "avg")  # P1_std belongs to P1_mean
MAX_ERROR_NAME_LENGTH = 100


class ErrorMatch(NamedTuple):
    """The signal whose error bars a name announces. An ambiguous name may also be that of another signal."""

    signal_index: int
    is_ambiguous: bool


def normalize_name(name: str) -> str:
    """Return `name` in Unicode normal form KC, without case and whitespace."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def _list_name_forms(name: str) -> list[str]:
    """Return `name` normalized, with and without its unit."""
    normalized = normalize_name(name)
    return [normalized, UNIT_SUFFIX.sub("", normalized)]


def is_possible_error_name(name: str) -> bool:
    if len(name) > MAX_ERROR_NAME_LENGTH:
        return False
    return any(ERROR_NAME.fullmatch(ELEMENT_SUFFIX.sub("", form)) for form in _list_name_forms(name))


def _list_subjects(name: str, prefix: str, suffix: str) -> list[str]:
    """Return the names of the signals that `name` may refer to, such as p1 for err(P1), and y_2 for y_err_2."""
    patterns = (
        rf"(?:{prefix})(?:of)?[-_.:]?(.+)",
        rf"(?:{prefix})[(\[](.+)[)\]]",
        rf"(.+?)[-_.:(\[]?(?:{suffix})[)\]]?((?:_\d+)*)",
    )
    matches = (re.fullmatch(pattern, form) for form in _list_name_forms(name) for pattern in patterns)
    subjects = ["".join(match.groups()) for match in matches if match]
    return subjects + [f"{subject}{mark}{mean}" for subject in subjects for mark in ("_", "") for mean in MEAN_TERMS]


def match_error_names(names: Sequence[str]) -> dict[int, ErrorMatch]:
    """Pair the index of each of `names` that announces error bars with the signal that it names, or else follows."""
    indices = {form: index for index, name in reversed(list(enumerate(names))) for form in _list_name_forms(name)}
    matches: dict[int, ErrorMatch] = {}
    for index, name in enumerate(names):
        if not is_possible_error_name(name):
            continue
        for prefix, suffix, is_ambiguous in (ERROR_TERM, ERROR_TERM, False), (AMBIGUOUS_PREFIX, AMBIGUOUS_TERM, True):
            subjects = [indices[subject] for subject in _list_subjects(name, prefix, suffix) if subject in indices]
            # A bare term may have a unit, which the axis of a Pauli operator is not, or pandas' suffix of duplicates.
            is_bare = re.fullmatch(rf"(?:{suffix})(?:[(\[](?![xyz+-][)\]]).*|\.\d+)?", normalize_name(name))
            if is_bare and len(names) > 1:
                neighbor = index - 1 if index else 1
                subjects.append(matches[neighbor].signal_index if neighbor in matches else neighbor)
            subjects = [subject for subject in subjects if subject != index and subject not in matches]
            if subjects:
                matches[index] = ErrorMatch(subjects[0], is_ambiguous)
                break
    return matches
