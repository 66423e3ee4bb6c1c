"""Transfer operators and their algebra."""

from koopspace.operators._operator import Operator, check_operator

__all__ = ["Operator", "check_operator"]
