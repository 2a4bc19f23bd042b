"""Public data sets, against their published or independently computed answers."""

import pytest

from incommon.cli.main import main
from tests.support.algorithms import compute_command_rows

AMAZON = ("--columns", "productID,userID")


@pytest.mark.parametrize(
    ("name", "threshold", "options", "pair_count"),
    [
        ("livejournal_friends.txt", 0.7, (), 20_188),
        ("livejournal_friends.txt", 0.5, (), 58_357),
        ("gowalla.txt", 0.7, (), 41),
        ("gowalla.txt", 0.5, (), 1_171),
        ("amazon_video.csv", 0.5, AMAZON, 51_111),
        ("amazon_video.csv", 0.5, ("--columns", "2,1"), 51_111),
    ],
)
def test_similar_pair_counts(real_files, tmp_path, name, threshold, options, pair_count):
    arguments = (tmp_path, "similar", real_files / name, "--threshold", threshold, *options)
    exact = compute_command_rows(*arguments, "--method", "exact")
    assert len(exact) == pair_count
    for hash_type in ("murmur", "linear"):
        approximate = compute_command_rows(*arguments, "--hash-type", hash_type)
        assert set(approximate) <= set(exact)
        assert len(set(approximate)) == len(approximate) >= 0.995 * pair_count


def test_the_amazon_answer_key(real_files, tmp_path):
    options = (*AMAZON, "--threshold", "0.5", "--method", "exact")
    rows = compute_command_rows(tmp_path, "similar", real_files / "amazon_video.csv", *options)
    key = (real_files / "amazon_video_pairs_0.5.csv").read_text().split()
    assert {frozenset(r.split("\t")[1:]) for r in rows} == {frozenset(k.split(",")) for k in key}
    assert sum(row.startswith("0.500000") for row in rows) == 25_177


def test_retail_baskets(real_files, tmp_path):
    options = ("--layout", "baskets", "--method", "exact")
    rows = compute_command_rows(tmp_path, "similar", real_files / "retail_baskets.dat", *options)
    assert len(rows) == 609_104


def test_groceries_keep_their_spaces(real_files, tmp_path, capsys):
    compute_command_rows(tmp_path, "relations", real_files / "groceries.csv", "--layout", "baskets")
    assert "9,835 owners, 169 items" in capsys.readouterr().err


def test_livejournal_relations(real_files, tmp_path):
    log, output = real_files / "livejournal_friends.txt", tmp_path / "rows"
    assert main(["relations", str(log), "-o", str(output)]) == 0
    rows = b"\n" + output.read_bytes()
    assert rows.count(b"\n") - 1 == 6_255_945
    assert b"\n0\t1\t20,5\n" in rows
    assert b"\n20\t28193\t1\n" in rows
    assert b"\n1\t29826\t" not in rows


def test_the_triangles_of_a_collaboration_network(real_files, tmp_path):
    lines = (real_files / "ca-GrQc.txt").read_bytes().splitlines(keepends=True)
    lines = [line for line in lines if len(set(line.split())) > 1]
    links = {tuple(line.decode().split()) for line in lines}
    rows = [row.split("\t") for row in compute_command_rows(tmp_path, "relations", b"".join(lines))]
    assert sum(len(owners.split(",")) for a, b, owners in rows if (a, b) in links) == 3 * 48_260


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("cut_off.txt.gz", (), "truncated"),
        ("amazon_video.csv", (), "--columns userID,productID"),
        ("retail_baskets.dat", (), "--layout baskets"),
        ("groceries.csv", (), "--layout baskets"),
        ("gowalla.txt", ("--columns", "2,1"), "not a table"),
    ],
)
def test_refused_files(real_files, tmp_path, capsys, name, options, cause):
    assert main(["similar", str(real_files / name), "-o", str(tmp_path / "rows"), *options]) == 1
    message = capsys.readouterr().err
    assert f"{name}, line " in message
    assert cause in message
    assert not list(tmp_path.iterdir())
