"""A day whose input is much smaller than its baselines is not published."""

from datetime import timedelta

import pytest

from incommon.catalog.manifest import Manifest
from incommon.config_loader import make_settings
from incommon.errors import Refusal
from incommon.pipeline.publish import publish_output
from incommon.validation.input_volume import check_input
from tests.support.catalog import DAY, create_checked_run, read_live_name
from tests.support.configuration import override_settings


@pytest.fixture
def settings(tmp_path):
    return make_settings(root=str(tmp_path))


def create_run(settings, name, owners, day_offset=0, **counters):
    counters = {"links": 10 * owners} | counters
    return create_checked_run(
        settings, name, DAY + timedelta(day_offset), owners=owners, **counters
    )


def check_size(run):
    return check_input(run, Manifest.load(run.storage, run.output_directory))[0]


@pytest.mark.parametrize(
    ("replaced_owners", "owners", "counters", "status"),
    [
        (1000, 900, {}, "passed"),
        (1000, 899, {"links": 10_000}, "failed"),
        (1000, 1000, {"log_links": 8999}, "failed"),
        (1000, 1000, {"log_links": 9000, "links": 5}, "passed"),
        (100, 1, {}, "failed"),
        (99, 1, {}, "passed"),
    ],
)
def test_size_is_compared_with_the_replaced_version(
    settings, replaced_owners, owners, counters, status
):
    publish_output(create_run(settings, "A", replaced_owners))
    assert check_size(create_run(settings, "B", owners, **counters)).status == status


@pytest.mark.parametrize(
    ("earlier", "owners", "status"),
    [
        ([1000], 600, "passed"),
        ([1000], 599, "flagged"),
        ([1000], 500, "flagged"),
        ([1000], 499, "failed"),
        ([600, *[1000] * 6], 360, "passed"),
        ([600, *[1000] * 7], 300, "failed"),
        ([99, 1000], 300, "failed"),
        ([99], 1, "passed"),
    ],
)
def test_size_is_compared_with_the_last_seven_published_days(settings, earlier, owners, status):
    for index, size in enumerate(earlier):
        publish_output(create_run(settings, "A", size, day_offset=2 * index - 100))
    publish_output(create_run(settings, "A", 5000, day_offset=1))
    assert check_size(create_run(settings, "B", owners)).status == status


def test_a_format_1_baseline_includes_its_ignored_links(settings):
    publish_output(create_run(settings, "A", 1000, links=2000, ignored_links=8000))
    assert check_size(create_run(settings, "B", 1000, log_links=5000)).detail == (
        "held back: 5,000 links, under 90% of the 10,000 in the version that it would replace. "
        "If the input is correct, run 2015-08-01 with app_accept_drop = true"
    )


@pytest.mark.parametrize("owners", [200, 20])
def test_an_accepted_day_becomes_the_baseline(settings, owners):
    publish_output(create_run(settings, "A", 1000, day_offset=-1))
    with pytest.raises(Refusal, match="held back"):
        publish_output(create_run(settings, "B", owners))
    publish_output(create_run(override_settings(settings, accept_drop=True), "B", owners))

    for name in "CD":  # A rerun does not need `accept_drop` again.
        rerun = create_run(settings, name, owners)
        assert check_size(rerun).status == "flagged"
        publish_output(rerun)
    assert check_size(create_run(settings, "E", owners, day_offset=1)).status == "passed"


def test_a_further_drop_needs_accept_drop_again(settings):
    publish_output(create_run(settings, "A", 1000))
    publish_output(create_run(override_settings(settings, accept_drop=True), "B", 500))
    assert check_size(create_run(settings, "C", 400)).status == "failed"


def test_a_version_published_after_the_checks_is_also_a_baseline(root_settings, root_storage):
    half = create_run(root_settings, "B", 500)
    assert check_size(half).status == "passed"
    publish_output(create_run(root_settings, "A", 1000))

    for _attempt in range(2):
        with pytest.raises(Refusal, match="held back: 500 owners"):
            publish_output(half)
    assert read_live_name(root_storage) == "A"
    assert Manifest.load(root_storage, half.output_directory).checks[0].status == "failed"
