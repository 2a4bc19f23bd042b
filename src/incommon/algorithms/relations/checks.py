"""The checks of `relations`."""

from collections.abc import Iterator
from pathlib import Path

from incommon.algorithms.relations.options import RelationsOptions
from incommon.catalog.manifest import CheckResult
from incommon.validation.rows import RowChecks, make_check_result, make_unmeasured_result


class RelationsChecks(RowChecks[RelationsOptions]):
    sql_directory = Path(__file__).with_name("sql")

    def find_counter_violations(self) -> Iterator[str]:
        counters = self.manifest.counters
        expected, rare = counters["pair_links"], counters["rare_links"]
        if (actual := counters["written_links"] + rare) != expected:
            yield f"the input's sets contain {expected:,} pairs, but the job processed {actual:,}"
        if rare and self.options.min_common == 1:
            yield f"the job filtered out {rare:,} pairs as rare, but min_common is 1"

    def recount_counters(self) -> dict[str, int]:
        [(link_count,)] = self.run_query("count_links")
        return {"written_links": link_count}

    def check_completeness(self) -> Iterator[CheckResult]:
        """The totals account for every pair, but not for whether the filtered ones were rare."""
        counters = self.manifest.counters
        if not counters["rare_links"]:
            return
        step = counters["pair_links"] // self.parts.limits.max_sampled_pairs + 1
        if self.parts.all_rows and self.has_all_sets:
            [(expected,)] = self.run_query("expected_pairs", step=step)
            if expected or step == 1:
                detail = f"found all {expected:,} true pairs of the sample"
                yield make_check_result("recall", self.find_violations("missed"), detail)
                return
        if not counters["rows"]:
            yield make_unmeasured_result("recall", "there is no row, and too many pairs to count")
