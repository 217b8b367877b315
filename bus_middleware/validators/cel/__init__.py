"""Conditions in CEL, for `rule` and `when`."""

from bus_middleware.validators.cel.condition import Condition
from bus_middleware.validators.cel.operations import WrongTypeError

__all__ = ["Condition", "WrongTypeError"]
