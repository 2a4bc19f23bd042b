"""A pipeline of three inputs and six jobs, whose root also has a job that is no longer declared."""

from datetime import timedelta

from incommon.config_loader import make_settings
from tests.support.published_outputs import DAY, publish_sets

NEXT_DAY = DAY + timedelta(1)
LONG_LABEL = "account_that_is_being_followed"  # With it, a title exceeds a sheet name's limit.
INPUTS = {
    "installs": {"owner_label": "device", "item_label": "package"},
    # `order` is an SQL keyword, and the plural of `category` is not `categorys`.
    "purchases": {"owner_label": "order", "item_label": "category"},
    "follows": {"owner_label": LONG_LABEL, "item_label": LONG_LABEL, "items_are_owners": True},
}
JOBS = {
    "lookalikes": {"algorithm": "similar", "input": "installs"},
    "farms": {"algorithm": "groups", "input": "installs"},
    "also_installed": {"algorithm": "nearest", "input": "installs", "of": "items"},
    "bought_together": {"algorithm": "relations", "input": "purchases"},
    "similar_accounts": {"algorithm": "similar", "input": "follows"},
    "suggestions": {"algorithm": "recommend", "input": "follows"},
}
REMOVED_INPUT = {"visits": {"owner_label": "guest", "item_label": "page"}}
REMOVED_JOB = {"retired": {"algorithm": "nearest", "input": "visits"}}
# The ids 1 and 2 occur in every input. In `purchases`, 2 is an order and also a category.
SETS = {
    "installs": {"1": {"chat", "mail"}, "2": {"chat", "mail"}, "3": {"chat", "maps"}},
    "purchases": {"1": {"tea", "2"}, "2": {"tea", "milk"}, "4": {"tea", "milk"}},
    "follows": {"1": {"2", "5"}, "6": {"2", "5"}, "2": {"5"}},
    "visits": {"1": {"home", "faq"}, "2": {"home"}},
}


def make_declared_settings(root, inputs=INPUTS, jobs=JOBS, **values):
    inputs = {name: {"log": f"{name}_YYYYMMDD.log"} | table for name, table in inputs.items()}
    return make_settings(root=str(root), input=inputs, job=jobs, **values)


def publish_declared_pipeline(root):
    """Publish every job for NEXT_DAY, and two also for DAY with other labels, in Parquet."""
    settings = make_declared_settings(
        root, INPUTS | REMOVED_INPUT, JOBS | REMOVED_JOB, output_format="parquet"
    )
    relabelled = make_declared_settings(
        root, {name: {} for name in INPUTS}, output_format="parquet"
    )
    publish_sets(relabelled, "farms", SETS["installs"] | {"3": {"chat", "mail"}})
    publish_sets(relabelled, "bought_together", SETS["purchases"] | {"4": {"tea"}})
    for job in settings.enabled_jobs:
        publish_sets(settings, job.name, SETS[job.input.name], NEXT_DAY)
