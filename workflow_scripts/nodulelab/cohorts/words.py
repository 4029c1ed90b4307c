"""One spelling for a cell's word, whether it comes from a sheet or from YAML."""

import re
import unicodedata

NEGATIVE = {"0", "benign", "negative", "no", "non-nodule"}
POSITIVE = {"1", "malignant", "positive", "yes", "cancer", "nodule"}
# YAML makes one value of each three.
SAME = {"true": "yes", "on": "yes", "false": "no", "off": "no"}


def as_word(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()


def word_key(value: object) -> str:
    """Equal whatever the case and spacing, and for 2, 2.0 and 2,0."""
    text = " ".join(unicodedata.normalize("NFC", as_word(value)).casefold().split())
    if number := re.fullmatch(r"(-?\d+)[.,](\d*?)0*", text):
        return f"{number[1]}.{number[2]}".rstrip(".")
    return SAME.get(text, text)
