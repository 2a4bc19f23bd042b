"""The Python calls. They read no settings file and no environment.

Each also takes the keywords of `Keywords`, and raises `Refusal` for invalid input or settings.
"""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict, Unpack, overload

from incommon.algorithms.base import Algorithm, Computation
from incommon.algorithms.groups.options import ProfileOptions
from incommon.algorithms.recommend.options import EvaluationOptions, RecommendOptions
from incommon.algorithms.recommend.report import EvaluationReport
from incommon.config.inputs import InputOptions
from incommon.config.jobs import ID_LIST_SETTINGS, InlineIds, JobOptions
from incommon.config.option_style import KEYWORD_STYLE, use_option_style
from incommon.errors import Refusal
from incommon.registry import find_algorithm

if TYPE_CHECKING:
    from pyarrow import Table

    from incommon.algorithms.groups.profile import Profile
    from incommon.direct.run import DirectRun

log = logging.getLogger(__name__)


class ArrowStream(Protocol):
    """A pandas or Polars frame, a DuckDB relation, an Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class SparseMatrix(Protocol):
    """A SciPy sparse matrix or array."""

    def tocsr(self, copy: bool = False) -> Any: ...


FilePath = str | os.PathLike[str]
Data = FilePath | Sequence[FilePath] | Mapping[Any, Any] | ArrowStream | SparseMatrix


class Keywords(TypedDict, total=False):
    """The keywords of every call. Each is the setting of that name."""

    columns: str | Sequence[str | int] | None
    where: str | Sequence[str] | None
    layout: Literal["sets", "baskets", "matrix"] | None
    header: bool | None
    skip_lines: int
    delimiter: str | None
    item_delimiter: str | None
    null: str | Sequence[str]
    comments: bool | None
    float_ids: bool | None
    encoding: str
    max_bad_lines: int
    min_items: int
    max_item_share: float | Fraction | str | None
    ignore_owners: FilePath | Iterable[str | int] | None
    ignore_items: FilePath | Iterable[str | int] | None
    items_are_owners: bool | None
    max_rows: int | None
    max_comparisons: int | None


class MatchingKeywords(Keywords, total=False):
    threshold: float | Fraction | str
    method: Literal["auto", "minhash", "exact", "estimate"]
    recall: float | Fraction | str
    num_hashes: int
    hash_type: Literal["murmur", "linear"]
    seed: int


class SimilarKeywords(MatchingKeywords, total=False):
    against: Data | None
    top_k: int | None


class GroupsKeywords(MatchingKeywords, total=False):
    min_size: int
    summary: bool


class ProfileKeywords(Keywords, total=False):
    threshold: float | Fraction | str
    top_items: int


class RelationsKeywords(Keywords, total=False):
    min_common: int
    max_items: int | None


class NearestKeywords(Keywords, total=False):
    of: Literal["owners", "items"]
    against: Data | None
    top_k: int
    measure: Literal["cosine", "jaccard", "llr", "count"]
    min_common: int
    max_items: int | None


class RecommendKeywords(Keywords, total=False):
    top_k: int
    item_neighbours: int
    regularization: float
    owner_discount: float
    popularity_discount: float
    fit_sample: float | Fraction | str
    max_items: int | None


class RecommendItemsKeywords(RecommendKeywords, total=False):
    owners: FilePath | Iterable[str | int] | None


class EvaluationKeywords(RecommendKeywords, total=False):
    holdout: float | Fraction | str
    seed: int
    tune: bool


@overload
def similar(data: Data, *, output: None = None, **settings: Unpack[SimilarKeywords]) -> Table: ...
@overload
def similar(data: Data, *, output: FilePath, **settings: Unpack[SimilarKeywords]) -> None: ...
def similar(data: Data, *, output: FilePath | None = None, **settings: Any) -> Table | None:
    """Find every pair of owners whose item sets are similar.

    Args:
        data: Paths of logs, a mapping from owners to items, a data frame or a sparse matrix.
        output: A file to stream the rows to, instead of returning them.
        threshold: The minimum Jaccard similarity. Default: 0.7.
        method: "exact", "minhash", "auto" or "estimate". Default: "exact".
        top_k: Keep only each owner's best matches. Default: all pairs.
        against: A second input, from which `user_b` is taken.

    Returns:
        A `pyarrow.Table` of `distance`, which is 1 minus the similarity, `user_a` and `user_b`.

    Example:
        >>> apps = {"ann": ["chat", "maps"], "bob": ["chat", "maps", "taxi"], "cat": ["bank"]}
        >>> similar(apps, threshold=0.5).to_pylist()
        [{'distance': 0.333333, 'user_a': 'ann', 'user_b': 'bob'}]
    """
    return run_algorithm(find_algorithm("similar"), data, output, settings)


@overload
def relations(
    data: Data, *, output: None = None, **settings: Unpack[RelationsKeywords]
) -> Table: ...
@overload
def relations(data: Data, *, output: FilePath, **settings: Unpack[RelationsKeywords]) -> None: ...
def relations(data: Data, *, output: FilePath | None = None, **settings: Any) -> Table | None:
    """Find every pair of items that some owner holds together.

    Args:
        data: Paths of logs, a mapping from owners to items, a data frame or a sparse matrix.
        output: A file to stream the rows to, instead of returning them.
        min_common: The minimum number of owners of a pair. Default: 1.
        max_items: Filter out owners with more items. Default: no limit.

    Returns:
        A `pyarrow.Table` of the items `picture_a` and `picture_b`, and the list `owners`.

    Example:
        >>> import pyarrow
        >>> links = pyarrow.table({"page": [1, 1, 2, 2], "picture": ["fog", "sea", "fog", "sea"]})
        >>> relations(links, columns=("page", "picture")).to_pylist()
        [{'picture_a': 'fog', 'picture_b': 'sea', 'owners': [1, 2]}]
    """
    return run_algorithm(find_algorithm("relations"), data, output, settings)


@overload
def nearest(data: Data, *, output: None = None, **settings: Unpack[NearestKeywords]) -> Table: ...
@overload
def nearest(data: Data, *, output: FilePath, **settings: Unpack[NearestKeywords]) -> None: ...
def nearest(data: Data, *, output: FilePath | None = None, **settings: Any) -> Table | None:
    """Find each owner's or each item's nearest neighbours, exactly.

    Args:
        data: Paths of logs, a mapping from owners to items, a data frame or a sparse matrix.
        output: A file to stream the rows to, instead of returning them.
        of: "owners" compares owners by their items, and "items" the reverse. Default: "owners".
        top_k: The maximum number of neighbours of an id. Default: 10.
        measure: "cosine", "jaccard", "llr" or "count". Default: "cosine".
        min_common: The minimum size of the intersection. Default: 1.
        against: A second input, from which `other` is taken.

    Returns:
        A `pyarrow.Table` of `id`, `other`, `score` and `shared`. An id's rows are best first.

    Example:
        >>> apps = {"ann": ["chat", "maps"], "bob": ["chat", "maps", "taxi"], "cat": ["bank"]}
        >>> nearest(apps, top_k=1).to_pylist()[0]
        {'id': 'ann', 'other': 'bob', 'score': 0.816497, 'shared': 2}
    """
    if (of := settings.pop("of", "owners")) not in ("owners", "items"):
        raise Refusal(f"of cannot be {of!r}: expected owners or items")
    return run_algorithm(find_algorithm("nearest", of), data, output, settings)


@overload
def groups(data: Data, *, output: None = None, **settings: Unpack[GroupsKeywords]) -> Table: ...
@overload
def groups(data: Data, *, output: FilePath, **settings: Unpack[GroupsKeywords]) -> None: ...
def groups(data: Data, *, output: FilePath | None = None, **settings: Any) -> Table | None:
    """Find the groups of owners that chains of similar sets connect.

    Args:
        data: Paths of logs, a mapping from owners to items, a data frame or a sparse matrix.
        output: A file to stream the rows to, instead of returning them.
        threshold: The minimum Jaccard similarity of two connected owners. Default: 0.7.
        min_size: The minimum number of members. Default: 2.
        summary: Return one row for each group, by descending score. Default: False.

    Returns:
        A `pyarrow.Table` of `group_id`, `size` and `user`. With `summary`, it has `group_id`,
        `size`, `score`, `core_share` and `core_items`.

    Example:
        >>> apps = {"ann": ["chat", "maps"], "bob": ["chat", "maps", "taxi"], "cat": ["bank"]}
        >>> groups(apps, threshold=0.5).to_pydict()
        {'group_id': ['ann', 'ann'], 'size': [2, 2], 'user': ['ann', 'bob']}
    """
    if not isinstance(summary := settings.pop("summary", False), bool):
        raise Refusal(f"summary cannot be {summary!r}: expected True or False")
    algorithm = find_algorithm("groups")
    return run_algorithm((summary and algorithm.summary) or algorithm, data, output, settings)


def profile_input(data: Data, **settings: Unpack[ProfileKeywords]) -> Profile:
    """Describe an input, and count its similar pairs and groups at each threshold, in one join.

    Args:
        data: Paths of logs, a mapping from owners to items, a data frame or a sparse matrix.
        threshold: The lowest threshold. Each multiple of 0.05 above it follows. Default: 0.5.
        top_items: How many of the most frequent items to list. Default: 20.

    Returns:
        A dict that describes the input after its filters: the counts `owners`, `empty_owners`,
        `items`, `links` and `distinct_sets`; the percentiles and the mean of the `set_sizes`;
        `common_items`, each with `item` (as text), `owners` and `share`; and `thresholds`, each
        with `threshold`, `pairs`, `groups`, `grouped_owners` and `largest_group`.

    Example:
        >>> apps = {"ann": ["chat", "maps"], "bob": ["chat", "maps", "taxi"], "cat": ["bank"]}
        >>> [row["pairs"] for row in profile_input(apps, threshold=0.6)["thresholds"]]
        [1, 1, 0, 0, 0, 0, 0, 0, 0]
    """
    from incommon.algorithms.groups.profile import ProfileComputation, compute_profile

    values = _parse_keywords(settings, ProfileOptions.get_public_names())
    with _open_run(
        find_algorithm("groups"), values, data, None, ProfileComputation(), ProfileOptions
    ) as run:
        return compute_profile(*run.plan_job(run.read_inputs()))


@overload
def recommend_items(
    data: Data, *, output: None = None, **settings: Unpack[RecommendItemsKeywords]
) -> Table: ...
@overload
def recommend_items(
    data: Data, *, output: FilePath, **settings: Unpack[RecommendItemsKeywords]
) -> None: ...
def recommend_items(data: Data, *, output: FilePath | None = None, **settings: Any) -> Table | None:
    """Recommend to each owner the items that it does not have, from an item-to-item model.

    Args:
        data: Paths of logs, a mapping from owners to items, a data frame or a sparse matrix.
        output: A file to stream the rows to, instead of returning them.
        owners: The owners to score: ids, or a file of them. Default: all. The fit uses all.
        top_k: The maximum number of rows for an owner. Default: 20.
        item_neighbours: How many other items each item can recommend. Default: 200.
        regularization: The ridge penalty. Default: 3.
        owner_discount: The exponent that down-weights owners with many items. Default: 0.5.
        popularity_discount: The exponent that down-weights popular items. Default: 0.12.
        fit_sample: The fraction of the owners to fit on. Default: 1.
        max_items: Filter out owners with more items.

    Returns:
        A `pyarrow.Table` of `user`, `item`, `score` and
        `reason`, the user's own item that contributes most to the score. A user's rows are best
        first, with ties by item. A user with too few candidates has fewer than `top_k`.

    Example:
        >>> apps = {"ann": ["chat", "maps"], "bob": ["chat", "maps", "taxi"], "cat": ["taxi"]}
        >>> recommend_items(apps, top_k=1).drop_columns("score").to_pydict()
        {'user': ['ann', 'cat'], 'item': ['taxi', 'chat'], 'reason': ['chat', 'taxi']}
    """
    if (owners := settings.pop("owners", None)) is None:
        return run_algorithm(find_algorithm("recommend"), data, output, settings)
    from incommon.direct.recommend import OwnerSelection

    is_path = isinstance(owners, str | os.PathLike)
    source = os.fspath(owners) if is_path else InlineIds.from_collection("owners", owners)
    selection = OwnerSelection(source, None if output is None else os.fspath(output))
    table = run_algorithm(find_algorithm("recommend"), data, output, settings, selection)
    if message := selection.describe_unscored():
        log.warning("%s", message)
    return table


def evaluate_recommendations(
    data: Data, *, test: Data | None = None, **settings: Unpack[EvaluationKeywords]
) -> EvaluationReport:
    """Measure how well `recommend_items` predicts links that it was not fitted on.

    Args:
        data: The training data, of any type that `recommend_items` takes.
        test: The links to predict. Those that `data` has too, and those of owners that it lacks,
            are skipped. Default: a hold-out of `data`.
        holdout: Without `test`, the fraction of the links to hold out. Default: 0.2.
        seed: Selects the held-out links. Default: 0.
        tune: Search for better settings on a split of the training data, and evaluate those. The
            logger `incommon.api` reports each trial at level INFO. Default: False.
        top_k: The K of the metrics. Default: 20. The other keywords are as in `recommend_items`.

    Returns:
        A dict with `recall`, `ndcg` and `coverage`; `baseline`, with the same for the most popular
        items; `settings`, as keywords for `recommend_items`; `top_k`, `test_owners`, `test_links`
        and `skipped_links`; and with `tune`, the validation recalls in `tuning`.

    Example:
        >>> apps = {"ann": ["chat", "maps"], "bob": ["chat", "maps", "taxi"]}
        >>> report = evaluate_recommendations(apps, test={"ann": ["taxi", "bank"]})
        >>> report["recall"], report["test_links"]
        (0.5, 2)
    """
    from incommon.direct.recommend import evaluate_input

    names = [*RecommendOptions.get_field_names(), *EvaluationOptions.get_field_names()]
    values = _parse_keywords(settings, names)
    with _open_run(find_algorithm("recommend"), values, data, test) as run:
        options = EvaluationOptions.from_explicit(values, has_test_input=test is not None)
        return evaluate_input(run, options, log.info)


def _parse_keywords(keywords: Mapping[str, Any], option_names: Sequence[str]) -> dict[str, Any]:
    """Refuse a keyword that is neither in `option_names` nor an input's, and convert id lists."""
    for name in sorted(keywords.keys() - {*option_names, *InputOptions.get_field_names()}):
        raise Refusal(f"{name} does not apply to this call")
    return dict(keywords) | {
        name: InlineIds.from_collection(name, keywords[name])
        for name in ID_LIST_SETTINGS
        if not isinstance(keywords.get(name), str | os.PathLike | None)
    }


def run_algorithm(
    algorithm: Algorithm[Any],
    data: Data,
    output: FilePath | None,
    keywords: dict[str, Any],
    computation: Computation[Any] | None = None,
) -> Table | None:
    against = keywords.pop("against", None) if algorithm.supports_against else None
    values = _parse_keywords(keywords, algorithm.options_type.get_field_names())
    with _open_run(algorithm, values, data, against, computation) as run:
        if output is None:
            return run.collect_table()
        run.write_file(os.fspath(output))
        return None


@contextmanager
def _open_run(
    algorithm: Algorithm[Any],
    values: Mapping[str, Any],
    data: Data,
    other_data: Data | None,
    computation: Computation[Any] | None = None,
    options_type: type[JobOptions] | None = None,
) -> Iterator[DirectRun]:
    """Yield a run with the keywords `values`. If it succeeds, log what it skipped."""
    from incommon.direct.run import DirectRun

    with use_option_style(KEYWORD_STYLE):
        options = (options_type or algorithm.options_type)().with_explicit_settings(values)
        input_options = InputOptions().with_explicit_settings(values)
        run = DirectRun(
            algorithm, options, input_options, data, other_data, computation=computation
        )
        yield run
        for name, message in run.planner.describe_matches(run.statistics).items():
            is_unused = run.planner.id_lists[name].ids and not run.statistics.get_matched_ids(name)
            log.log(logging.WARNING if is_unused else logging.INFO, "%s", message)
    if run.bad_lines_path:
        log.warning("Skipped %d bad lines: see %s", run.counters["bad_lines"], run.bad_lines_path)
    if short_count := run.counters["short_owners"]:
        log.warning("%d owners have too few candidates to get top_k rows", short_count)
