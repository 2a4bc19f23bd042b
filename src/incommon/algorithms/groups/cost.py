"""The tuning values, plan and cost model of `groups`."""

from dataclasses import dataclass

from msgspec import structs

from incommon.algorithms.groups.options import GroupsOptions
from incommon.algorithms.similar.cost import JoinCost
from incommon.algorithms.similar.plan import JoinPlan, JoinTuning


@dataclass(frozen=True)
class GroupsTuning(JoinTuning):
    task_links: int = 40_000_000  # in one partition of Step1
    block_edges: int = 1 << 15
    summary_chunk_lists: int = 1 << 13  # counted by one thread at a time
    summary_batch_cells: int = 1 << 18


class GroupsPlan(JoinPlan[GroupsOptions], frozen=True):
    tuning: GroupsTuning = GroupsTuning()


class GroupsCost(JoinCost[GroupsOptions]):
    tuning: GroupsTuning

    def make_plan(self, file_count: int) -> GroupsPlan:
        """A record is a link sent to a task. With several tasks, each posting may need its set."""
        plan, tuning, link_count = super().make_plan(file_count), self.tuning, self.link_count
        mean_size = link_count / max(self.population, 1) or 1
        if link_count > tuning.task_links:
            link_count = round(self.sample_join.posting_count * mean_size)
        # A large bucket takes little time, so it is split only to fit in a task's memory.
        skewed = self.sample_join.find_skewed_buckets(tuning.task_links / 2 / mean_size)
        plan = structs.replace(plan, record_count=link_count, skewed_buckets=skewed)
        return GroupsPlan(**structs.asdict(plan))
