"""The result of an evaluation, as the Python call returns it and `--json` prints it."""

from typing import NotRequired, TypedDict


class Metrics(TypedDict):
    """`recall` and `ndcg` are means over the test owners, at `top_k`.

    `coverage` is the fraction of the training items that some test owner is recommended.
    """

    recall: float
    ndcg: float
    coverage: float


class TuningReport(TypedDict):
    """The recalls are on the validation split, which is taken from the training links."""

    trials: int
    default_recall: float
    best_recall: float


class EvaluationReport(Metrics):
    """`settings` are those of the evaluated model, as keywords for `recommend_items`.

    `skipped_links` are the test log's links that are training links, or whose owner has none.
    """

    baseline: Metrics
    top_k: int
    test_owners: int
    test_links: int
    skipped_links: int
    settings: dict[str, float]
    tuning: NotRequired[TuningReport]
