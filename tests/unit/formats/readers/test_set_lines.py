"""Logs of owners and items, baskets, and what the reader counts."""

import bz2
import gzip
import lzma
import re
from compression import zstd

import pytest

from incommon.errors import Refusal
from incommon.formats.parsers.chunks import MAX_LINE_BYTES
from incommon.formats.readers.reader import list_sources
from incommon.sets.collection import merge_sets
from tests.support.readers import (
    get_error_message,
    make_reader,
    make_source,
    read_sets,
    read_sources,
    to_dict,
)

CLEAN = "u1 a b c\nu2 b 微信\nu3\nu4 a\n"
SETS = {"u1": ["a", "b", "c"], "u2": ["b", "微信"], "u3": [], "u4": ["a"]}
COMPRESSED = gzip.compress(CLEAN.encode() * 5000)

PLAIN_FORMATS = {
    "tabs": CLEAN.replace(" ", "\t"),
    "commas": CLEAN.replace(" ", ","),
    "semicolons": CLEAN.replace(" ", ";"),
    "padded commas": CLEAN.replace(" ", " ,\t").replace("\n", ",,\n") + ",,,\n",
    "quoted commas": '"u1","a","b", "c"\n"u2","b","微信"\n"u3",""\nu4,"a"\n',
    "quoted tabs": '"u1"\t"a"\t"b"\t"c"\n"u2"\t"b"\t"微信"\n"u3"\n"u4"\t"a"\n',
    "a tab, then commas": "u1\ta,b,c\nu2\tb,微信\nu3\t\nu4\ta\n",
    "pairs in any order": "u2 微信\nu1 c\nu4 a\nu1 a\nu2 b\nu3\nu1 b\nu1 a\n",
    "byte order marks": "\ufeff" + CLEAN.replace("u3", "\ufeffu3"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CRLF with commas": CLEAN.replace(" ", ",").replace("\n", " \t\r\n"),
    "whitespace": "\n  " + CLEAN.replace(" ", " \t ").replace("\n", "  \n \n"),
    "wide whitespace": CLEAN.replace(" ", "\u3000").replace("\n", "\xa0\n"),
    "wide whitespace with commas": CLEAN.replace(" ", "\xa0,\u3000"),
    "comments": "# user, then apps\n" + CLEAN.replace("u2", " # x,y\nu2").replace("c", "c # z"),
    "lone CRs": CLEAN.replace("\n", "\r"),
    "a block of % comments": "% sym\n%\n\n% 4 6\n" + CLEAN,
    "nulls": CLEAN.replace("c", "\\N c") + "u5 \\N\n\\N z\n",
    "no final newline": CLEAN[:-1],
    "gzip members": gzip.compress(CLEAN[:11].encode()) + gzip.compress(CLEAN[11:].encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "zstd": zstd.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("format_name", PLAIN_FORMATS)
def test_formats_that_need_no_option(tuning, format_name):
    assert read_sets(PLAIN_FORMATS[format_name], tuning=tuning) == SETS


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("user apps\n" + CLEAN, {"header": True}),
        (CLEAN.replace(" ", "|"), {"delimiter": "|"}),
        (CLEAN.replace(" ", "::"), {"delimiter": "::"}),
        (CLEAN.replace(" ", "，"), {"delimiter": "，"}),
        (CLEAN.replace(" ", "\x01"), {"delimiter": r"\x01"}),
        (CLEAN.replace(" ", "\x01"), {"delimiter": r"\001"}),
        (CLEAN.replace("a b", "a|b"), {"layout": "sets", "item_delimiter": "|"}),
        (CLEAN.replace("c", "c nan NULL") + "nan z\n", {"null": "nan,NULL"}),
        (CLEAN.encode("gbk"), {"encoding": "gbk"}),
        (gzip.compress(CLEAN.encode("utf-16")), {"encoding": "utf-16"}),
    ],
)
def test_formats_that_need_an_option(tuning, data, options):
    assert read_sets(data, tuning=tuning, **options) == SETS


def test_ids_may_contain_spaces_with_another_separator():
    expected = {"u1": ["Angry Birds", "maps"]}
    assert read_sets("u1, Angry Birds ,maps\n") == expected
    assert read_sets("u1\tAngry Birds\tmaps\n", delimiter="tab") == expected
    assert read_sets("u1\tAngry Birds\nu1\tmaps\n", columns="1,2") == expected


@pytest.mark.parametrize(
    ("data", "options", "line", "cause"),
    [
        ("user_id app_ids\n" + CLEAN, {}, 1, "--skip-lines 1"),
        ("# note\nsep=;\nuser;app\nu1;a\n", {}, 3, "--skip-lines 2 --columns user,app"),
        ("用户ID,应用\nu1,a\n", {}, 1, "--columns"),
        ("Installs for 1 August\n" + CLEAN, {}, 1, "--skip-lines 1"),
        ("Installs for August\nann a\nbob a b\ncy b\n", {}, 1, "--skip-lines 1"),
        ("u1,a,5\nu1,b,3\n" * 50, {}, 1, "--columns"),
        ("".join(f"u{n % 3000} a{n} 5\n" for n in range(4000)), {}, 1, "--columns"),
        ("u1 a,b\nu2 c,d\n", {}, 1, "--delimiter"),
        ("u1\ta\nu2\tb\nu3\ta;b\n", {}, 3, "--delimiter semicolon"),
        ('u1 a\nu2 "Angry Birds" a\n', {}, 2, "--delimiter space"),
        ("u1|a|b\nu2|a\n", {}, 1, "--delimiter"),
        ("u1,a,b\nu2,a\nu3 a b\n", {}, 3, "not the file's separator"),
        (CLEAN + "u5 a,b c\n", {}, 5, "has a comma"),
        ("u1,a\nu2,b\nu3,a\tb\n", {}, 3, "cannot contain"),
        (CLEAN + "u5 a\rb\n", {}, 5, "line break"),
        (CLEAN.replace(" ", "::") + "u5::a\x1fb\n", {"delimiter": "::"}, 5, "binary"),
        ("u1;a;b\nu2;a\nu3,a,b\n", {}, 3, "not the file's separator"),
        ('u1,a\nu2,"b\nu3,a\n', {}, 2, "not closed"),
        (CLEAN + "u5 " + "x" * 5000, {}, 5, "longer than 4,096"),
        (CLEAN.encode("gbk"), {}, 2, "--encoding gbk"),
        (CLEAN.encode("utf-16"), {}, 1, "--encoding utf-16"),
        (CLEAN.encode("gbk") + b"u5 \xff\xff\n", {"encoding": "gbk"}, 5, "not gbk"),
        (CLEAN.encode() + b"u5 a\0b\n", {}, 5, "NUL byte.*binary"),
        (COMPRESSED[:-6], {}, 20_001, "truncated"),
        (COMPRESSED[:-8] + bytes(8), {}, 20_001, "corrupt"),
        (bz2.compress(CLEAN.encode())[:-20], {}, 1, "truncated"),
        (bz2.compress(CLEAN.encode())[:12] + bytes(50), {}, 1, "corrupt"),
        (zstd.compress(CLEAN.encode())[:12], {}, 1, "truncated"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_errors_give_file_line_and_cause(data, options, line, cause):
    assert re.match(rf"(?s)the\.log, line {line}: .*{cause}", get_error_message(data, **options))


def test_unusual_but_unambiguous_lines_are_data():
    assert len(read_sets("admin a b\n" + CLEAN)) == 5
    assert len(read_sets("user1 app1\nuser2 app2\n")) == 2
    assert len(read_sets("user app\nu1 a\n", header=False)) == 2
    assert read_sets("u1,a,5\nu2,b,3\n" * 50, columns="all")["u1"] == ["5", "a"]
    assert read_sets('u1\t"a,b\nu2\tb,c\n')["u1"] == ['"a', "b"]
    assert read_sets('u1 a;b "c\nu2 #d e\n') == {"u1": ['"c', "a;b"], "u2": ["#d", "e"]}


def test_ids_may_contain_commas_with_another_separator():
    expected = {"Lee, Ann": ["Fox, The", "Moss"]}
    assert read_sets('"Lee, Ann","Fox, The",Moss\n', delimiter="comma") == expected
    assert read_sets("Lee, Ann;Fox, The;Moss\n", delimiter=";") == expected
    assert read_sets("Lee, Ann\tFox, The\tMoss\n", delimiter="tab") == expected
    assert read_sets("a,b x y\n", delimiter="space") == {"a,b": ["x", "y"]}


def test_lines_that_resemble_comments_are_data():
    assert read_sets("@ann a\n% b\n%c d\n") == {"@ann": ["a"], "%": ["b"], "%c": ["d"]}
    assert read_sets("#tag a # b\n", comments=False) == {"#tag": ["#", "a", "b"]}


def test_basket_numbers_continue_across_files():
    reader = make_reader(layout="baskets", header=True)
    first, second = "goods\n" + "\n" * 50 + "# note\nwhole milk,tea\ntea", "goods\nrye jam\n"
    assert read_sources(reader, [make_source(first), make_source(second)]) == {
        "53": ["tea", "whole milk"],
        "54": ["tea"],
        "56": ["jam", "rye"],
    }


def test_the_summary_counts_every_skipped_line(tuning):
    reader = make_reader(tuning, skip_lines=1, header=True, max_bad_lines=1)
    preamble = "Installs\n% a\nuser apps\n# b\n"
    assert read_sets(preamble + CLEAN + "u1 \\N a \\N\nu5 \\N\nuser apps\nu6 a,b\n", reader) == SETS
    assert reader.report.format_summary(4) == [
        "Read the.log as owners and their items, separated by whitespace",
        "5 lines gave 4 owners; skipped 3 header or title lines, 2 comment lines, "
        "1 line with a null id, 2 nulls among other items, 1 bad line",
    ]


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("# a b\n", {}),
        ("u1 \\N\n", {}),
        ("u1 a\n", {"skip_lines": 5}),
        ("user,app\n", {"columns": "user,app"}),
        (",a\n", {"columns": "1,2", "max_bad_lines": 1}),
        ("user;apps\n", {"header": True}),
        (b"\xff a\n", {"max_bad_lines": 1}),
    ],
)
def test_a_log_with_every_line_skipped_fails(data, options):
    assert "the.log: every line was skipped" in get_error_message(data, **options)


def test_a_header_above_one_owner():
    assert read_sets("user;apps\nann\n", header=True) == {"ann": []}


def test_grouped_small_files_keep_their_names_in_errors():
    reader = make_reader(max_bad_lines=1)
    sources = [
        make_source(f"u{n} a{n % 7}" if n % 2 else f"u{n},b", f"part-{n}") for n in range(2000)
    ]
    partial_sets = list(
        reader.read_sets(
            [*sources[:7], make_source("\nu7 a\nu7 " + "x" * 5000, "odd"), *sources[7:]]
        )
    )
    assert len(partial_sets) <= 3
    assert len(merge_sets(partial_sets)) == 2000
    assert reader.report.bad_lines[0][:2] == ("odd", 3)
    assert len(reader.report.format_summary(2000)) <= 4


def test_small_files_may_be_a_table_together():
    sources = [make_source(f"u{n // 4},a{n},5\n", f"part-{n}") for n in range(40)]
    with pytest.raises(Refusal, match=r"(?s)part-0 and 39 more.*table of 3 columns"):
        list(make_reader().read_sets(sources))


def test_consecutive_lines_of_one_owner_form_one_set():
    (sets,) = make_reader().read_sets([make_source("u1 a\nu1 b\nu2 a\nu2 c\nu1 c\n")])
    assert sets.sizes.tolist() == [2, 2, 1]


def test_a_line_past_the_limit_is_refused():
    with pytest.raises(Refusal, match="line 5: longer than"):
        read_sets(CLEAN + "u5" + " a" * (MAX_LINE_BYTES // 2) + "\n")


def test_bad_lines_are_skipped_up_to_a_count(tuning):
    data = CLEAN.encode() * 3 + b"u5 \xff\n" + CLEAN.encode() + b"u6 a,b\n"
    reader = make_reader(tuning, max_bad_lines=2)
    assert read_sets(data, reader) == SETS
    report = [line.split(b"\t") for line in reader.report.format_bad_lines().splitlines()]
    assert [(row[1], row[3]) for row in report] == [(b"13", b"u5 \xff"), (b"18", b"u6 a,b")]
    with pytest.raises(Refusal, match=r"(?s)line 18: .*max_bad_lines"):
        read_sets(data, tuning=tuning, max_bad_lines=1)


def test_a_directory_may_mix_formats(tmp_path):
    (tmp_path / "hour").mkdir()
    (tmp_path / "hour" / "one.csv").write_text("u1,a,b\nu3\nu4,a")
    (tmp_path / "two.gz").write_bytes(gzip.compress("u1 c\nu2 b 微信\n".encode()))
    (tmp_path / "_SUCCESS").write_text("done now")
    (tmp_path / "empty").touch()
    partial_sets = make_reader().read_sets(list_sources([str(tmp_path)]))
    assert to_dict(merge_sets(partial_sets)) == SETS


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("\ufeffab x\na\ufeffb \ufeffy\n", {}),
        ("\ufeffu,i\nab,x\na\ufeffb,\ufeffy\n", {"columns": "u,i"}),
        ('\ufeff{"u":"ab","i":"x"}\n{"u":"a\ufeffb","i":"\ufeffy"}\n', {"columns": "u,i"}),
    ],
)
def test_a_byte_order_mark_inside_a_line_is_part_of_an_id(data, options):
    assert read_sets(data, **options) == {"ab": ["x"], "a\ufeffb": ["\ufeffy"]}
