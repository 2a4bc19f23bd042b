"""Users with similar app sets, and what every two pictures have in common."""

from incommon.api import (
    evaluate_recommendations,
    groups,
    nearest,
    profile_input,
    recommend_items,
    relations,
    similar,
)
from incommon.errors import Refusal

__all__ = [
    "Refusal",
    "evaluate_recommendations",
    "groups",
    "nearest",
    "profile_input",
    "recommend_items",
    "relations",
    "similar",
]
