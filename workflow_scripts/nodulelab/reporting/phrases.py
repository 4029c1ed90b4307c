"""Numbers and lists as they stand in sentences and cells."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from nodulelab.reporting.pages import number

UNDEFINED, MINUS, DASH = "undefined", "\u2212", "\u2013"


def listing(items: Iterable[object], last: str = "and") -> str:
    *first, final = [str(item) for item in items] or [""]
    return f"{', '.join(first)} {last} {final}" if first else final


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def repeated(times: int) -> str:
    return "" if times == 1 else ", done twice" if times == 2 else f", repeated {times} times"


def capital(text: str) -> str:
    """A word such as `pT1` stays as it is."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].islower() else text


def measured(value: float, digits: int = 3) -> str:
    """To so many significant digits, and in powers of ten only far from 1."""
    plain = 10**digits <= abs(value) < 1e7
    return (f"{value:,.0f}" if plain else f"{value:z.{digits}g}").replace("-", MINUS)


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def mean_count(count: float) -> str:
    """A count, which over repeats need not be whole."""
    return f"{count:,.1f}".removesuffix(".0")


def p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def p_equals(value: float) -> str:
    return f"p {'' if value < 0.001 else '= '}{p_value(value)}"


def span(low: float, high: float, digits: int = 3) -> str:
    """Next to a minus sign, a dash would read as another."""
    between = " to " if low < 0 else DASH
    return f"{number(low, digits)}{between}{number(high, digits)}"


def cell(row: Mapping[Any, Any] | None, digits: int = 3) -> str:
    """A `value` above its interval."""
    if row is None or not math.isfinite(row["value"]):
        return UNDEFINED
    return number(row["value"], digits) + f"\n({span(row['low'], row['high'], digits)})" * math.isfinite(row["low"])


def estimate(row: Mapping[Any, Any], digits: int = 3, interval: str = "") -> str:
    """The same within a sentence. `interval` names it, where it is the sentence's first."""
    if not math.isfinite(row["value"]):
        return UNDEFINED
    bounds = f"{interval} {number(row['low'], digits)} to {number(row['high'], digits)}".strip()
    return number(row["value"], digits) + f" ({bounds})" * math.isfinite(row["low"])
