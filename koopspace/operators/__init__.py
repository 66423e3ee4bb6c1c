"""Transfer operators and their algebra."""

from koopspace.operators._operator import Operator, check_operator
from koopspace.operators._together import biorthogonal_together

__all__ = ["Operator", "biorthogonal_together", "check_operator"]
