"""Names for the terms of a composed cost, by which a parameter search reaches them."""

from collections import Counter
from collections.abc import Mapping

from koopspace.costs._base import GroundCost
from koopspace.costs._expressions import Capped, Power, Scaled, Sum
from koopspace.costs._norms import Maximum, WeightedNorm


def named_terms(cost: object) -> dict[str, GroundCost]:
    """The terms of a sum, maximum or norm, and none of anything else.

    Each goes by its class in lower case, looking through factors, powers and caps. Equal names are
    numbered, as in `chordal-1` and `chordal-2`.
    """
    if not isinstance(cost, Sum | Maximum | WeightedNorm):
        return {}
    terms = cost.terms if isinstance(cost, Sum) else cost.costs
    names = [_name(term) for term in terms]
    totals = Counter(names)
    return {
        name if totals[name] == 1 else f"{name}-{names[: index + 1].count(name)}": term
        for index, (name, term) in enumerate(zip(names, terms, strict=True))
    }


def with_terms(cost: GroundCost, changes: Mapping[str, GroundCost]) -> GroundCost:
    """`cost` with some of its `named_terms` replaced."""
    terms = tuple((named_terms(cost) | dict(changes)).values())
    if isinstance(cost, WeightedNorm):
        return WeightedNorm(terms, weights=cost.weights, order=cost.order)
    return Sum(terms) if isinstance(cost, Sum) else Maximum(*terms)


def _name(cost: GroundCost) -> str:
    if isinstance(cost, Scaled | Power | Capped):
        return _name(cost.cost)
    return type(cost).__name__.lower()
