"""Printing on a console whose encoding lacks Greek letters and mathematical signs, such as cp1252."""

import codecs
import io
import sys
import unicodedata

ERROR_HANDLER = "qdlib-transliterate"
ASCII_SIGNS = {"−": "-", "⟨": "<", "⟩": ">", "≥": ">=", "≤": "<=", "±": "+/-", "×": "x", "λ": "lambda"}


def transliterate_character(character: str) -> str:
    """Return an ASCII spelling of `character`, or else its escape sequence.

    >>> [transliterate_character(character) for character in "σΔ−²"]
    ['sigma', 'Delta', '-', '2']
    """
    if character in ASCII_SIGNS:
        return ASCII_SIGNS[character]
    words = unicodedata.name(character, "").lower().split()
    if words[:1] == ["greek"] and len(words) == 4:
        return words[-1].capitalize() if character.isupper() else words[-1]
    base_characters = unicodedata.normalize("NFKD", character).encode("ascii", "ignore")
    return (base_characters or character.encode("ascii", "backslashreplace")).decode()


def _handle_encoding_error(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(map(transliterate_character, error.object[error.start : error.end])), error.end


def enable_transliteration() -> None:
    """Make standard output and standard error transliterate the characters that they cannot encode."""
    codecs.register_error(ERROR_HANDLER, _handle_encoding_error)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=ERROR_HANDLER)
