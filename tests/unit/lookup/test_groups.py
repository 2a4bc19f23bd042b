"""A group's figures, its events from day to day, and its past sizes."""

import json
import random
from datetime import timedelta

import pytest

from incommon.algorithms.groups.lookup import SAMPLE_SIZE, GroupsLookup
from incommon.catalog.outputs import open_live_output
from incommon.catalog.paths import get_live_directory
from incommon.cli.main import main
from incommon.cli.show import format_answer
from incommon.config_loader import make_settings
from incommon.formats.summaries import SUMMARY_FILE
from incommon.jobs import Job
from incommon.lookup.diff import find_directories, open_comparison
from incommon.lookup.search import LookupRequest, search_outputs
from tests.support.configuration import get_job, override_settings
from tests.support.published_outputs import (
    CHAIN,
    CLIQUE,
    CORE_ITEMS,
    DAY,
    find_answer,
    publish_sets,
)

JOB = Job.USER_GROUPS


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = make_settings(root=str(tmp_path_factory.mktemp("root")))
    return publish_sets(settings, JOB, CLIQUE | CHAIN | {"alone": {"x"}, "empty": set()})


def format_text(answer):
    return "\n".join(format_answer(answer))


def publish_groups(settings, day_offset, *groups):
    """Publish a day on which each collection of users is one group."""
    sets = {user: {f"app{index}"} for index, users in enumerate(groups) for user in users}
    settings = override_settings(settings, accept_drop=True)
    return publish_sets(settings, JOB, sets, DAY + timedelta(day_offset))


def make_user_ids(prefix, *bounds):
    return [f"{prefix}{n:04d}" for n in range(*bounds)]


@pytest.mark.parametrize("user", ["f000", "f077"])
def test_a_group_of_near_duplicates(run, user):
    answer = find_answer(run, user, limit=3)
    fields = answer.to_json()
    assert fields["group_id"] == "f000"
    assert fields["members"] == {"count": 120, "listed": ["f000", "f001", "f002"]}
    core_items, likeness = fields["figures"]["core_items"], fields["likeness"]
    assert core_items["listed"] == likeness["usual"]["listed"] == sorted(CORE_ITEMS)
    assert (likeness["examined"], likeness["least_jaccard"]) == (SAMPLE_SIZE, 0.909091)
    assert answer.summary == (
        "Has 21 apps, and is in a group of 120 users, with 20 core apps and a core share of "
        "95.2%. Its score of 152.1 is number 1 of 2 groups."
    )
    assert "estimated from a sample of 50" in format_text(answer)


def test_a_chain_has_no_core_items(run):
    answer = find_answer(run, "c5")
    assert "0 core apps and a core share of 0.0%. Its score of 0.0 is number 2" in answer.summary
    assert "of two members: mean 0.207, minimum 0.000" in format_text(answer)


def test_users_in_no_group(run):
    assert find_answer(run, "alone").to_json()["group_id"] is None
    assert "in no group of 2 or more" in find_answer(run, "alone").summary
    assert "has no apps in the log" in find_answer(run, "empty").summary


def test_two_users_are_published_only_in_one_group(run):
    assert find_answer(run, "c0", "c9").to_json()["published"]
    assert not find_answer(run, "c0", "f000").to_json()["published"]
    assert not find_answer(run, "alone", "empty").to_json()["published"]


def test_the_card_and_show_without_an_id(run, capsys):
    with open_live_output(run.storage, get_job(JOB), DAY) as output:
        text = GroupsLookup(output).describe_settings(output.manifest.settings)
    assert text == "exact, linked by similarity ≥ 0.7, 2 or more users"
    arguments = ["show", f"--job={JOB}", f"--root={run.settings.root}"]
    assert main([*arguments, "--json"]) == 0
    assert [row["group_id"] for row in json.loads(capsys.readouterr().out)] == ["f000", "c0"]
    assert main([*arguments, "--limit=1"]) == 0
    assert capsys.readouterr().out.endswith("core11, core12, and 15 more\n")
    assert main(["show", arguments[-1]]) == 1


def test_the_graphs_of_a_clique_and_of_a_chain(run):
    with open_live_output(run.storage, get_job(JOB), DAY) as output:
        clique, chain = (GroupsLookup(output).make_graph(user) for user in ("f077", "c5"))
        assert GroupsLookup(output).make_graph("alone") is None
    assert (clique.nodes[0], len(set(clique.nodes)), len(clique.edges)) == (
        "f077",
        60,
        60 * 59 // 2,
    )
    assert clique.caption.startswith("A sample of 60 of 120 members")
    assert sum(not edge.is_weak for edge in chain.edges) == len(CHAIN) - 1


def test_an_output_without_a_summary(tmp_path):
    run = publish_sets(make_settings(root=str(tmp_path)), JOB, CLIQUE)
    run.storage.delete(f"{get_live_directory(JOB, DAY)}/{SUMMARY_FILE}")
    answer = find_answer(run, "f001")
    assert answer.to_json()["figures"] is None
    assert "apps that most hold (20): " in format_text(answer)
    assert "no group summary" in answer.summary


def test_every_event(root_settings, capsys):
    a, b, c, d, e, f, g, h = (make_user_ids(prefix, 40) for prefix in "abcdefgh")
    publish_groups(root_settings, 0, a, b, c, d[:30], e, f, g, h, ["x1", "x2"])
    later = [["0", *a], b[1:], [*c, *d[:30]], e[:25], e[25:], [*f[1:], b[0]], g, ["n1", "n2"]]
    parquet_settings = override_settings(root_settings, output_format="parquet")
    run = publish_groups(parquet_settings, 2, *later, ["x1", "x3"])
    history = find_answer(run, "0", history_days=1).to_json()["history"]
    assert [(past["group_id"], past["size"]) for past in history] == [("a0000", 40), ("0", 41)]
    options = [f"--root={root_settings.root}"]
    options += [f"--webhdfs-urls={','.join(root_settings.webhdfs_urls)}"] * root_settings.on_hadoop
    assert main(["diff", "20150803", "--summary", *options]) == 0
    out, err = capsys.readouterr()
    assert out.splitlines() == [
        "merged\tc0000\t70\tc0000,d0000\t70",
        "grown\t0\t41\ta0000\t40",
        "dissolved\t\t0\th0000\t40",
        "changed\tb0000\t40\tf0000\t40",
        "shrunk\tb0001\t39\tb0000\t40",
        "split\te0000\t25\te0000\t40",
        "split\te0025\t15\te0000\t40",
        "new\tn1\t2\t\t0",
        "changed\tx1\t2\tx1\t2",
    ]
    assert "1 new, 1 grown, 1 shrunk, 2 changed, 1 merged, 2 split, 1 dissolved" in err
    assert main(["diff", "20150803", "--summary", "--job=similar_users", *options]) == 1
    assert "does not apply to similar_users" in capsys.readouterr().err


def test_past_sizes_follow_the_members_and_not_the_id(tmp_path):
    settings, users, others = make_settings(root=str(tmp_path)), make_user_ids("u", 50), ["a", "b"]
    publish_groups(settings, 0, others, users[40:])
    publish_groups(settings, 1, others)
    publish_groups(settings, 2, others, ["v", *users[40:]])
    publish_groups(
        override_settings(settings, output_format="parquet"), 3, others, users[20:], users[:5]
    )
    run = publish_groups(settings, 5, others, users)
    answer = find_answer(run, "u0049", history_days=7)
    assert [(past.day[-1], past.group_id, past.size) for past in answer.history] == [
        ("2", None, 0),
        ("3", "u0040", 11),
        ("4", "u0020", 30),
        ("6", "u0000", 50),
    ]
    assert "2015-08-04         30  u0020" in format_text(answer)
    assert len(find_answer(run, "u0049", history_days=1).history) == 2

    run.storage.delete(f"{get_live_directory(JOB, DAY + timedelta(2))}/part-00000")
    response = search_outputs(settings, run.storage, LookupRequest("u0049", history_days=7))
    assert response.answers[0].to_json()["members"]["count"] == 50
    assert "earlier sizes could not be read" in response.problems[0]


def test_past_sizes_agree_with_the_events(tmp_path):
    settings, generator = make_settings(root=str(tmp_path)), random.Random(2)
    for offset in (0, 1):
        users, groups = sorted(generator.sample(make_user_ids("u", 250), 200)), []
        while len(users) > 1:
            groups.append([users.pop() for _ in users[: generator.choice([2, 2, 3, 5, 20])]])
        run = publish_groups(settings, offset, *groups)
    directories = find_directories(run.storage, run.job, run.day)
    with open_comparison(run.storage, run.job, *directories) as comparison:
        events = [event for event in comparison.find_group_events()[1] if event.group_id]
    assert {"new", "merged", "split"} <= {event.event for event in events}
    for event in events:
        previous = find_answer(run, event.group_id, history_days=1).history[0]
        assert previous.group_id in (event.previous_group_ids or [None])
