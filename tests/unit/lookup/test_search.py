"""Lookups, compared with brute force over the input sets."""

import time
from copy import replace
from datetime import timedelta
from fractions import Fraction
from itertools import combinations

import pytest

from incommon.algorithms.answers.models import MAX_LISTED_IDS
from incommon.algorithms.similar.minhash import compute_signature
from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import Manifest
from incommon.catalog.outputs import NotFoundError
from incommon.catalog.paths import get_live_directory
from incommon.cli.show import format_answer
from incommon.config_loader import load_settings, make_settings
from incommon.errors import IncommonError, Refusal
from incommon.jobs import Job
from incommon.lookup.search import LookupRequest, complete_id, search_outputs
from incommon.pipeline.publish import publish_output
from incommon.pipeline.staging import stage_window
from incommon.pipeline.steps import run_checks, run_steps
from incommon.pipeline.window import poll_window
from incommon.storage.folder import FolderStorage
from tests.support import nearest_oracle
from tests.support.configuration import get_job, override_settings
from tests.support.published_outputs import (
    DAY,
    ODD_IDS,
    PICTURES,
    USERS,
    compute_output,
    find_answer,
    make_clustered_sets,
    publish_sets,
)

SETS = make_clustered_sets()
SAMPLE_IDS = [*ODD_IDS, "id0", "id1", "id7"]
NEAREST_SETS = SETS | {"isolated": {"own"}}
SETS_BY_NEAREST_JOB = {
    Job.NEAREST_USERS: NEAREST_SETS,
    Job.RELATED_PICTURES: nearest_oracle.transpose_sets(NEAREST_SETS),
}


@pytest.fixture
def settings(tmp_path):
    return make_settings(root=str(tmp_path), method="exact")


@pytest.fixture(scope="module")
def nearest_runs(tmp_path_factory):
    options = {"nearest_users_top_k": 4, "related_pictures_top_k": 4, "measure": "llr"}
    settings = make_settings(root=str(tmp_path_factory.mktemp("nearest")), **options)
    return {job: publish_sets(settings, job, NEAREST_SETS) for job in SETS_BY_NEAREST_JOB}


def find_json(run, *ids, limit=1000):
    return find_answer(run, *ids, limit=limit).to_json()


def search_ids(storage, *ids, **options):
    return search_outputs(make_settings(), storage, LookupRequest(*ids, **options))


def compute_jaccard(first, second):
    return Fraction(len(SETS[first] & SETS[second]), len(SETS[first] | SETS[second]))


def compute_matches(user, score=compute_jaccard):
    scored = ((score(user, other), other) for other in SETS if other != user and SETS[other])
    ranked = sorted(scored, key=lambda match: (-match[0], match[1].encode()))
    return [(other, float(round(s, 6))) for s, other in ranked if s >= Fraction(7, 10)]


def find_owners(*items, sets=SETS):
    return {owner for owner, owned_items in sets.items() if owned_items.issuperset(items)}


def assert_overlap(overlap, first, second):
    expected = {"shared": first & second, "only_id": first - second, "only_other": second - first}
    for name, ids in expected.items():
        assert overlap[name] == {"count": len(ids), "listed": sorted(ids)}
    jaccard = len(first & second) / (len(first | second) or 1)
    assert overlap["jaccard"] == pytest.approx(jaccard, abs=1e-6)


def assert_matches(run, user, expected):
    answer = find_json(run, user)
    assert [(match["other"], match["similarity"]) for match in answer["matches"]] == expected
    assert (answer["total"], answer["apps"]["listed"]) == (len(expected), sorted(SETS[user]))
    for match in answer["matches"]:
        assert_overlap(match["overlap"], SETS[user], SETS[match["other"]])


def assert_relations(run, item, min_common=1, sets=SETS):
    others = set().union(*sets.values()) - {item}
    common = {other: find_owners(item, other, sets=sets) for other in others}
    ranked = sorted(others, key=lambda other: (-len(common[other]), other.encode()))
    expected = [(other, len(common[other])) for other in ranked if len(common[other]) >= min_common]
    answer = find_json(run, item)
    relations = {relation["other"]: relation["owners"] for relation in answer["relations"]}
    assert [(other, owners["count"]) for other, owners in relations.items()] == expected
    assert answer["total"] == len(expected)
    assert answer["listed_by"] == len(find_owners(item, sets=sets))
    for other, owners in relations.items():
        assert set(owners["listed"]) <= common[other]
        assert len(set(owners["listed"])) == min(owners["count"], 20)


def test_matches_equal_brute_force(root_settings):
    run = publish_sets(override_settings(root_settings, method="exact"), USERS, SETS)
    for user in SAMPLE_IDS:
        assert_matches(run, user, compute_matches(user))
    assert sum(len(compute_matches(user)) for user in SAMPLE_IDS) > 2 * len(SAMPLE_IDS)


def test_relations_equal_brute_force(root_settings):
    run = publish_sets(root_settings, PICTURES, SETS)
    for picture in [*SAMPLE_IDS, "hub"]:
        assert_relations(run, picture)


@pytest.mark.long
@pytest.mark.cluster
def test_outputs_of_jobs_on_yarn(yarn_cluster, hadoop_environment):
    settings = load_settings({"method": "exact", "reducers": 3})
    users, pictures = (compute_output(settings, job, SETS) for job in (USERS, PICTURES))
    for run in (users, pictures):
        run_checks(run)
        publish_output(run)
    for id in SAMPLE_IDS:
        assert_matches(users, id, compute_matches(id))
        assert_relations(pictures, id)


def test_top_k_gives_only_the_users_own_rows(settings):
    run = publish_sets(override_settings(settings, top_k=2), USERS, SETS)
    best = {user: dict(compute_matches(user)[:2]) for user in SETS if SETS[user]}
    for user, matches in best.items():
        assert_matches(run, user, list(matches.items()))
    pairs = [(a, b) for a in best for b, _ in compute_matches(a)]
    assert {b in best[a] or a in best[b] for a, b in pairs} == {True, False}
    for a, b in pairs:
        answer = find_json(run, a, b)
        assert answer["published"] == (b in best[a] or a in best[b])
        assert answer["published"] or "top_k" in answer["summary"]
    assert "There may be more" in find_answer(run, max(best, key=lambda a: len(best[a]))).summary


def test_estimate_ranks_by_the_published_score_and_gives_the_exact_one_too(settings):
    settings = override_settings(settings, method="estimate")
    run, options = publish_sets(settings, USERS, SETS), settings.get_job(USERS).options
    rows = {user: compute_signature(sorted(apps), options) for user, apps in SETS.items() if apps}

    def estimate_jaccard(first, second):
        return Fraction(sum(a == b for a, b in zip(rows[first], rows[second], strict=True)), 15)

    for user in SAMPLE_IDS:
        assert_matches(run, user, compute_matches(user, estimate_jaccard))
    missed = next(
        p for p in combinations(rows, 2) if estimate_jaccard(*p) < 0.7 < compute_jaccard(*p)
    )
    assert "their estimated similarity is below 0.7" in find_answer(run, *missed).summary


def test_relations_respect_min_common_and_max_items(settings):
    run = publish_sets(override_settings(settings, min_common=5, max_items=9), PICTURES, SETS)
    kept = {owner: items for owner, items in SETS.items() if len(items) <= 9}
    for picture in [*SAMPLE_IDS, "hub"]:
        assert_relations(run, picture, min_common=5, sets=kept)
    rare = next(id for id in SETS if 0 < len(find_owners("hub", id, sets=kept)) < 5)
    assert "not a published pair: min_common asks for 5" in find_answer(run, "hub", rare).summary


def test_two_ids_are_compared_whether_or_not_they_are_a_pair(settings):
    users, pictures = (publish_sets(settings, job, SETS) for job in (USERS, PICTURES))
    outcomes = set()
    for a, b in combinations(SAMPLE_IDS, 2):
        similar, related = find_json(users, a, b), find_json(pictures, a, b)
        assert_overlap(similar["overlap"], SETS[a], SETS[b])
        assert similar["published"] == (compute_jaccard(a, b) >= Fraction(7, 10))
        assert similar["published"] != ("below the threshold of 0.7" in similar["summary"])
        assert_overlap(related["overlap"], find_owners(a), find_owners(b))
        assert related["published"] == bool(find_owners(a, b))
        outcomes |= {(USERS, similar["published"]), (PICTURES, related["published"])}
    assert len(outcomes) == 4


def test_all_matches_are_counted_and_the_best_listed(settings):
    apps = {f"app{n}" for n in range(10)}
    sets = {f"u{n}": apps | {f"own{n}.{k}" for k in range(3 + n % 2)} for n in range(300)}
    run = publish_sets(settings, USERS, sets | {"centre": apps, "z": apps})
    answer = find_answer(run, "centre", limit=3)
    assert (answer.total, [entry.id for entry in answer.entries]) == (301, ["z", "u0", "u10"])


def test_a_popular_item_is_counted_in_full_and_listed_in_part(settings):
    sets = {f"o{n}": {"hub", "other", f"p{n}"} for n in range(2500)}
    run = publish_sets(settings, PICTURES, sets)
    answer = find_json(run, "hub", limit=2)
    assert (answer["listed_by"], answer["total"]) == (2500, 2501)
    counts = [(relation["other"], relation["owners"]["count"]) for relation in answer["relations"]]
    assert counts == [("other", 2500), ("p0", 1)]
    shared = find_json(run, "hub", "other")["overlap"]["shared"]
    assert shared == {"count": 2500, "listed": sorted(sets)[:MAX_LISTED_IDS]}


@pytest.mark.parametrize("job", SETS_BY_NEAREST_JOB)
def test_neighbours_equal_brute_force(nearest_runs, job):
    run, sets = nearest_runs[job], SETS_BY_NEAREST_JOB[job]
    rows = nearest_oracle.find_neighbours(sets, 4, "llr")
    for id in sorted(sets)[:25]:
        answer, expected = find_json(run, id, limit=3), [row for row in rows if row[0] == id]
        assert answer["total"] == len(expected)
        assert [(entry["other"], entry["score"]) for entry in answer["ranked"]] == [
            (other, float(round(score, 6))) for _, other, score, _ in expected[:3]
        ]
        for entry in answer["ranked"]:
            assert_overlap(entry["overlap"], sets[id], sets[entry["other"]])
    id, other, *_ = rows[1]
    pair = find_json(run, id, other)
    assert pair["published"] and f"{other} is number 2 for {id}" in pair["summary"]
    with pytest.raises(NotFoundError):
        find_answer(run, "nobody")


@pytest.mark.parametrize(
    ("job", "ids", "expected"),
    [
        (Job.NEAREST_USERS, ["empty"], "has no apps in the log"),
        (Job.NEAREST_USERS, ["isolated"], "Has 1 app, and 0 neighbours"),
        (Job.NEAREST_USERS, ["isolated", "1"], "They share 0 apps"),
        (Job.NEAREST_USERS, ["1", "empty"], "not compared: empty has no apps"),
        (Job.RELATED_PICTURES, ["isolated"], "is listed by no owner"),
        (Job.RELATED_PICTURES, ["hub", "1"], "no more than chance"),
    ],
)
def test_missing_neighbours_are_explained(nearest_runs, job, ids, expected):
    assert expected in find_answer(nearest_runs[job], *ids).summary


def test_a_count_is_printed_without_decimals(settings):
    sets = {"ann": set("abc"), "bob": set("abcd"), "cat": set("cde")}
    run = publish_sets(override_settings(settings, measure="count"), Job.NEAREST_USERS, sets)
    assert "\n".join(format_answer(find_answer(run, "ann", limit=1), shows_job=True)) == (
        "User ann on 2015-08-01, in nearest_users\nHas 3 apps, and 2 neighbours by count.\n\n"
        "3  bob\n       shared (3): a, b, c\n       only bob (1): d\n\n"
        "And 1 more; --limit shows more of them."
    )


def test_each_job_that_has_the_id_answers(settings):
    storage = publish_sets(settings, USERS, {"ann": {"app"}, "7": {"app"}, "new": set()}).storage
    publish_sets(settings, PICTURES, {"lister": {"listed", "7"}})

    def list_kinds(*ids):
        return [answer.kind for answer in search_ids(storage, *ids).answers]

    assert list_kinds("ann") == list_kinds("new") == ["user"]
    assert list_kinds("listed") == list_kinds("lister") == ["picture"]
    assert list_kinds("7") == ["user", "picture"]
    with pytest.raises(NotFoundError, match="no user 'app' on 2015-08-01; no picture 'app' on"):
        list_kinds("app")
    with pytest.raises(NotFoundError, match=r"no user 'listed' on .*; no picture 'ann' on"):
        list_kinds("ann", "listed")


def test_the_default_day_is_each_jobs_newest(settings):
    later = DAY + timedelta(1)
    with pytest.raises(NotFoundError, match=f"nothing is published in {settings.root}"):
        search_ids(compute_output(settings, USERS, SETS).storage, "1")
    for job, day in ((USERS, DAY), (USERS, later), (PICTURES, DAY)):
        storage = publish_sets(settings, job, SETS, day).storage
    for day, expected in ((None, [later, DAY]), (DAY, [DAY, DAY])):
        answers = search_ids(storage, "1", day=day).answers
        assert [answer.day for answer in answers] == list(map(str, expected))
    with pytest.raises(NotFoundError, match="for 2015-08-09; the newest day is 2015-08-02"):
        search_ids(storage, "1", day=DAY.replace(day=9))


@pytest.mark.parametrize("ids", [[""], ["a\tb"], ["a", "b\n"], ["\udcff"], ["a", "a"]])
def test_invalid_ids_are_refused(ids):
    with pytest.raises(Refusal):
        LookupRequest(*ids)


def test_a_corrupt_output_is_an_error_not_a_shorter_answer(settings):
    run = publish_sets(settings, USERS, SETS)
    part = f"{get_live_directory(USERS, DAY)}/part-00000"
    run.storage.write(part, [run.storage.read(part), b"0.1\tabc\n"])
    with pytest.raises(IncommonError, match="is corrupt"):
        find_answer(run, "abc")
    run.storage.delete(part)
    with pytest.raises(IncommonError, match="part-00000"):
        find_answer(run, "abc")


def test_an_answer_never_mixes_two_versions(settings, tmp_path):
    publish_sets(settings, USERS, SETS)

    class RepublishingStorage(FolderStorage):
        def open(self, path):
            if path.endswith("20150801/part-00000"):
                publish_sets(settings, USERS, make_clustered_sets(seed=2))
            return super().open(path)

    with pytest.raises(IncommonError, match="was replaced while it was read"):
        search_ids(RepublishingStorage(tmp_path), "abc")


def test_answers_name_the_filter_that_applied(settings):
    apps = [f"app{n}" for n in range(13)]
    sets = {"small": set(apps[:11]), "large": set(apps[1:]), "copy": set(apps[1:])}
    users = publish_sets(override_settings(settings, min_items=12), USERS, sets)
    cause = "has fewer than 12 apps (min_items)."
    assert list(format_answer(find_answer(users, "large", "small")))[1:] == [
        f"They were not compared: small {cause}",
        "On this day, min_items = 12 dropped 1 user.",
    ]
    assert find_answer(users, "small").summary == f"Is never paired: this user {cause}"
    assert find_answer(users, "copy").filters == ["min_items = 12 dropped 1 user"]

    pictures = publish_sets(override_settings(settings, max_items=11), PICTURES, sets)
    assert find_answer(pictures, "app1", "app2").filters == ["max_items = 11 dropped 2 owners"]
    assert "it has more than 11 pictures (max_items)" in find_answer(pictures, "large").summary
    assert find_json(pictures, "small")["lists"]["listed"] == sorted(sets["small"])
    with pytest.raises(NotFoundError, match=r"no picture 'app12' on .* \(max_items = 11 dropped 2"):
        find_answer(pictures, "app12")


def test_answers_name_the_window_and_ignore_owners(settings, tmp_path):
    inbox = FolderStorage(tmp_path / "inbox")
    inbox.write("t_app_20150801.log", [b"ann a\nbob a b\ntester a b\n"])
    inbox.write("t_app_20150803.log", [b"ann b\n"])
    inbox.write("ignored", [b"tester\n"])
    window = {"window_days": 7, "max_missing_days": 1, "log_deadline": 0, "quiet_period": 0}
    settings = override_settings(
        settings, inbox=inbox.get_url(""), ignore_owners=inbox.get_url("ignored"), **window
    )
    run = JobRun(settings, FolderStorage(tmp_path), USERS, DAY.replace(day=3), "a run")
    stage_window([run], poll_window(run, inbox, time.time() + 1))
    for step in (run_steps, run_checks, publish_output):
        step(run)
    assert find_answer(run, "ann", "bob").filters == [
        "window_days = 7 joined the logs of 2 days from 2015-08-01, without 2015-08-02",
        "ignore_owners dropped 1 user",
    ]
    with pytest.raises(NotFoundError, match=r"no user 'tester' .* \(ignore_owners may name it\)"):
        find_answer(run, "tester")
    with pytest.raises(NotFoundError, match=r"no app 'tester' .* \(ignore_owners dropped 1 user\)"):
        find_answer(run, "tester", is_item=True)


def test_an_unreadable_job_is_named_and_does_not_block_another(settings):
    storage = publish_sets(settings, PICTURES, {"p": {"q", "r"}}).storage
    with pytest.raises(NotFoundError, match=r"^similar_users is not published for .*; no picture"):
        search_ids(storage, "ann", day=DAY)
    publish_sets(settings, USERS, {"ann": {"a"}})
    storage.write(f"{get_live_directory(USERS, DAY)}/_manifest.json", [b"{"])
    response = search_ids(storage, "q")
    assert [answer.kind for answer in response.answers] == ["picture"]
    assert ["_manifest.json is corrupt" in problem for problem in response.problems] == [True]
    with pytest.raises(IncommonError, match=r"^similar_users could not be searched: .* is corrupt"):
        search_ids(storage, "ann")
    directory = get_live_directory(PICTURES, DAY)
    replace(Manifest.load(storage, directory), settings={}).save(storage, directory)
    with pytest.raises(IncommonError, match="its manifest lacks 'min_common'"):
        search_ids(storage, "q")


def test_surrounding_spaces_are_stripped(settings):
    run = publish_sets(settings, USERS, {"ann": {"a"}, "ann lee": {"a", "b"}})
    assert find_answer(run, "\u00a0 ann ").id == "ann"
    assert find_json(run, " ann lee", "ann ")["overlap"]["only_id"]["listed"] == ["b"]


def test_an_items_owners_equal_brute_force(settings):
    run = publish_sets(settings, USERS, SETS)
    for item in ("hub", "1", ".*"):
        answer = find_answer(run, item, is_item=True).to_json()
        assert answer["owners"]["listed"] == sorted(find_owners(item))


def test_ids_are_completed_by_prefix(settings):
    sets = {f"user{n}": {f"item{n}.{k}" for k in range(40)} for n in range(600)}
    storage, ids = (
        publish_sets(settings, USERS, sets).storage,
        sorted(set(sets).union(*sets.values())),
    )
    for prefix in ("u", "user599", *(f"user{n}" for n in range(10, 60)), "a", "z", "item7.3"):
        expected = [id for id in ids if id.startswith(prefix)][:10]
        assert complete_id(storage, DAY, [get_job(USERS)], prefix) == expected
