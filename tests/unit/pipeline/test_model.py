"""Seeded random histories. Each live day is marked stale or equals a brute force on its inputs."""

import random
from collections import Counter, defaultdict
from contextlib import suppress

import pytest

from incommon.catalog.versions import find_live_directory
from incommon.config_loader import make_settings
from incommon.errors import Refusal
from tests.support import oracles
from tests.support.algorithms import format_set_lines
from tests.support.catalog import FaultInjector, SimulatedCrash, intercept_writes
from tests.support.pipeline import PICTURES, USERS, Pipeline, find_files_containing, to_date

DAYS, WINDOW_DAYS = range(1, 6), 3
OWNERS = [f"owner-{letter}" for letter in "abcdefghij"]
WEIGHTS = {
    "write_input": 5,
    "remove_from_inbox": 2,
    "run_day": 8,
    "rebuild_stale_days": 2,
    "roll_back": 3,
    "erase_owner": 1,
    "apply_retention": 1,
}


class Model:
    """Records each delivered input. An operation returns the inputs that it makes current."""

    def __init__(self, pipeline, seed):
        self.pipeline, self.generator = pipeline, random.Random(seed)
        self.delivered, self.inbox, self.erased = defaultdict(list), {}, set()
        self.current, self.successes = {}, Counter()

    def write_input(self, day):
        items = OWNERS[:5] if self.pipeline.job is PICTURES else list("vwxyz")
        owners = self.generator.sample(OWNERS, 6)
        sets = {owner: self.generator.sample(items, 3) for owner in owners}
        self.pipeline.write_logs(day, text=format_set_lines(sets.items()))
        self.inbox[day] = sets
        self.delivered[day].append(sets)
        return {}

    def remove_from_inbox(self, day):
        self.pipeline.get_path(day).unlink(missing_ok=True)
        self.inbox.pop(day, None)
        return {}

    def run_day(self, day, **options):
        self.pipeline.run(day, max_missing_days=WINDOW_DAYS, **options)
        return {day: self.inbox[day]} if day in self.inbox else {}

    def apply_retention(self, day):
        return self.run_day(day, keep_days=2, keep_work=1)

    def rebuild_stale_days(self, _day):
        before = self.read_current_inputs()
        self.pipeline.rebuild_stale_days()
        assert not self.pipeline.rebuild_stale_days()
        return before

    def roll_back(self, day):
        is_whole_day = self.generator.random() < 0.7
        self.pipeline.roll_back(day, job=None if is_whole_day else self.pipeline.job)
        return {}

    def erase_owner(self, _day):
        owner, storage = self.generator.choice(OWNERS), self.storage
        try:
            self.pipeline.erase(owner)
        except SimulatedCrash:
            self.pipeline.root = storage
            self.pipeline.erase(owner)
        self.erased.add(owner)
        return {}

    def apply_random_operation(self):
        [name] = self.generator.choices(list(WEIGHTS), list(WEIGHTS.values()))
        day, self.storage = self.generator.choice(DAYS), self.pipeline.root
        if self.generator.random() < 0.25:
            fault = FaultInjector(
                self.generator.choice(["before", "after"]), self.generator.randrange(45)
            )
            self.pipeline.root = intercept_writes(self.storage, fault)
        expected_inputs = {}
        with suppress(SimulatedCrash, Refusal):
            expected_inputs = getattr(self, name)(day)
            self.successes[name] += 1
        self.pipeline.root = self.storage
        self.assert_invariants(name, expected_inputs)

    def remove_erased(self, sets):
        return {o: set(items) - self.erased for o, items in sets.items() if o not in self.erased}

    def read_current_inputs(self):
        store, inputs = self.pipeline.store, {}
        for day in DAYS:
            if (pointer := store.load_pointer(to_date(day))) and pointer.snapshot_id:
                inputs[day] = {o: set(items) for o, items in store.get_sets(pointer.snapshot_id)}
        return inputs

    def assert_invariants(self, operation, expected_inputs):
        inputs = self.read_current_inputs()
        for day, sets in inputs.items():
            assert sets in map(self.remove_erased, self.delivered[day])
        for day, sets in expected_inputs.items():
            assert inputs[day] == self.remove_erased(sets)
        if operation != "apply_retention":
            assert self.current.keys() <= inputs.keys(), "an input was lost"
        if operation in ("write_input", "remove_from_inbox", "erase_owner"):
            assert inputs == {day: self.remove_erased(s) for day, s in self.current.items()}
        self.current = inputs

        for day, state in self.pipeline.get_states().items():
            self.successes[state] += 1
            if state != "stale":
                window = [inputs.get(n, {}) for n in range(day - WINDOW_DAYS + 1, day + 1)]
                union = oracles.merge_lines(line for sets in window for line in sets.items())
                directory = find_live_directory(self.pipeline.root, self.pipeline.job, to_date(day))
                assert self.pipeline.read_rows(directory) == self.compute_rows(union), day
        for owner in self.erased:
            assert not find_files_containing(self.pipeline.root.root, owner)

    def compute_rows(self, sets):
        if self.pipeline.job is PICTURES:
            return oracles.make_relation_rows(sets)
        return oracles.make_similar_rows(oracles.compute_jaccard_scores(sets), 0.7)


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 14))]
)
def test_every_live_day_is_stale_or_equals_the_brute_force(tmp_path, seed):
    settings = make_settings(root=str(tmp_path / "root"), layout="sets")
    model = Model(Pipeline(tmp_path, settings, (USERS, PICTURES)[seed % 2]), seed)
    for day in DAYS:
        model.write_input(day)
    for _ in range(80):
        model.apply_random_operation()
    assert model.successes["stale"] and model.successes["published"] + model.successes["flagged"]
