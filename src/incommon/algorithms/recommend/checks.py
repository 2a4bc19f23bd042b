"""The checks of `recommend`, which fit the model again in SQL.

Which weights a source keeps depends on all of its targets. So a score is recomputed exactly if all
targets are within `max_fitted_triples`, and otherwise as a lower and an upper bound.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from incommon.algorithms.recommend.options import PENALTY_EXPONENT, RecommendOptions
from incommon.catalog.manifest import CheckResult
from incommon.config.columns import Column, ColumnKind
from incommon.sets.batches import Batch, IdColumn
from incommon.sets.collection import SetCollection
from incommon.validation.links import MAX_PROBES, LinkChecks
from incommon.validation.rows import make_check_result, make_unmeasured_result

# The job rounds each weight to six decimals, from predictions in single precision.
WEIGHT_TOLERANCE = 0.6e-6
OWNER_COLUMNS = (
    Column("id", ColumnKind.OWNER),
    Column("size", ColumnKind.COUNT),
    Column("murmur", ColumnKind.COUNT),
)


class RecommendChecks(LinkChecks[RecommendOptions]):
    sql_directory = Path(__file__).with_name("sql")

    def get_sql_parameters(self) -> dict[str, Any]:
        return super().get_sql_parameters() | {
            "penalty_exponent": PENALTY_EXPONENT,
            "tolerance": WEIGHT_TOLERANCE,
            "budget": self.parts.limits.max_fitted_triples,
            "sample_bound": math.ceil(self.options.fit_sample * 2**32),
        }

    def find_counter_violations(self) -> Iterator[str]:
        counters, top_k = self.manifest.counters, self.options.top_k
        if counters["rows"] + counters["missing_rows"] != top_k * counters["scored_owners"]:
            yield (
                f"{counters['rows']:,} rows and {counters['missing_rows']:,} missing rows are not "
                f"{top_k:,} for each of {counters['scored_owners']:,} owners"
            )

    def insert_sets(self, sets: SetCollection, start: int, end: int) -> None:
        owners = IdColumn(sets.owners, np.arange(start, end, dtype=np.int32))
        hashes = sets.owner_hashes[start:end].astype(np.int64)
        batch = Batch.from_columns(owners, sets.sizes[start:end], hashes, rows=end - start)
        self.insert_batch("add_owners", OWNER_COLUMNS, batch)
        super().insert_sets(sets, start, end)

    def check_against_sets(self) -> Iterator[CheckResult]:
        if self.has_all_sets:
            row_count = self.loaded_row_count
            detail = f"each owner has the reason and lacks the item, in {row_count:,} rows"
            yield make_check_result("ids", self.find_violations("ids"), detail)

    def check_probes(self) -> Iterator[CheckResult]:
        [(probe_count,)] = self.run_query(
            "probes", has_all_rows=bool(self.parts.all_rows), max_probes=MAX_PROBES
        )
        self.run_query("probe_rows")
        [(target_count, item_count)] = self.run_query("weights")
        unknown_targets = item_count - target_count
        [(row_count, exact_count)] = self.run_query("bounds", unknown_targets=unknown_targets)
        if row_count:
            detail = (
                f"{exact_count:,} rows agree with a fit in SQL, and "
                f"{row_count - exact_count:,} more are within its bounds"
            )
            yield make_check_result("recomputed", self.find_violations("recomputed"), detail)
        elif self.loaded_row_count:
            yield make_unmeasured_result("recomputed", "no sampled row is within the budget")
        if unknown_targets and not (probe_count and target_count):
            yield make_unmeasured_result("recall", "no sampled owner's items are within the budget")
            return
        detail = f"{probe_count:,} owners miss no better item, of {target_count:,} recomputed"
        yield make_check_result("recall", self.find_violations("missed"), detail)
