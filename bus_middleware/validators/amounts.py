"""Amounts as calls and policies spell them, read as exact decimals."""

import re
from decimal import Decimal
from math import isfinite

from bus_middleware.protocol.state import AMOUNT

_AMOUNT = re.compile(AMOUNT)


def read_amount(value: object) -> Decimal | None:
    """None unless it is a number of zero or more, or its plain digits as text."""
    if isinstance(value, float) and isfinite(value):
        value = f"{Decimal(f'{value + 0.0:.15g}'):f}"  # the digits that a double holds for sure: 0.1 * 3 is 0.3
    elif type(value) is int:
        value = str(value)
    return Decimal(value) if isinstance(value, str) and _AMOUNT.fullmatch(value) else None


def spell_amount(amount: Decimal) -> str:
    text = f"{amount:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
