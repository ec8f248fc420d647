"""Numbers and lists as a journal prints them."""

import math
from collections.abc import Sequence
from numbers import Integral, Real

SMALLEST_PVALUE = 1e-300


def format_number(value: object, digits: int = 3) -> str:
    """A table cell: integers whole, other numbers to a few significant digits."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if not isinstance(value, Real):
        return "" if value is None else str(value)
    number = float(value)
    if math.isnan(number):
        return ""
    if 10 ** (digits - 1) <= abs(number) < 1e7:
        return f"{number:,.1f}".removesuffix(".0")
    return f"{number:z.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def format_pvalue(pvalue: float, *, bound: bool = False, prefix: str = "") -> str:
    """`0.012`, or `≤ 0.001` for a bound. With a prefix, `p = 0.012`."""
    if pvalue < SMALLEST_PVALUE:
        relation, text = "<", f"{SMALLEST_PVALUE:g}"
    else:
        # Two digits would print 0.0504 as 0.05, on the other side of the usual level.
        digits = 4 if 0.0495 <= pvalue < 0.0505 else 2
        relation, text = "≤" if bound else "=", format_number(pvalue, 3 if bound else digits)
    if prefix:
        return f"{prefix} {relation} {text}"
    return text if relation == "=" else f"{relation} {text}"


def format_from_log(log_value: float) -> str:
    """exp(log_value), also where that would overflow."""
    if abs(log_value) < math.log(1e4):
        value = math.exp(log_value)
        return f"{value:,.0f}" if value >= 100 else format_number(value)
    exponent, fraction = divmod(log_value / math.log(10), 1)
    mantissa, carry = f"{10**fraction:.1e}".split("e")
    return f"{mantissa}e{int(exponent) + int(carry)}"


def format_list(items: Sequence[object], most: int = 5) -> str:
    """`a, b and c`, or the first few and a count of the rest."""
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
