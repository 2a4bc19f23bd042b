"""An ambiguous file is refused rather than misread, and every suggested option works."""

import json
import random
from collections import defaultdict
from contextlib import suppress
from functools import cache
from itertools import accumulate

import pytest

from incommon.errors import Refusal
from tests.support.readers import (
    find_suggestions,
    get_error_message,
    parse_options,
    read_sets,
)

WORDS = ["Red", "Old", "Fox", "Kite", "Mill", "Moss", "Owl", "Run", "Tea", "Rye", "Jam", "Oat"]
APPS = [f"app{number}" for number in range(300)]
NUMBERS = [str(number) for number in range(500, 800)]
TITLES = [f"{one} {other}" for one in WORDS for other in WORDS] + WORDS
SIZES = [40, 200, pytest.param(100_000, marks=pytest.mark.long)]


@cache
def generate_sets(count, items=APPS, owner="u{}", sizes=range(2, 9)):
    generator = random.Random(count)
    weights = list(accumulate(1 / (rank + 1) for rank in range(len(items))))
    sets = {}
    for number in range(1, count + 1):
        size, selected = generator.choice(sizes), {}
        while len(selected) < size:
            selected[generator.choices(items, cum_weights=weights)[0]] = None
        sets[owner.format(number)] = list(selected)
    return sets


def freeze_options(options):
    return {name: tuple(v) if isinstance(v, list) else v for name, v in options.items()}


def make_pair_format(template, preamble=(), is_shuffled=False, **options):
    """Return a generator of one line for each link. In `template`, `n` is the link's index."""

    def generate_lines(lines):
        sets = generate_sets(lines // 5, **freeze_options(options))
        pairs = [(owner, item) for owner, items in sets.items() for item in items]
        if is_shuffled:
            random.Random(1).shuffle(pairs)
        body = [template.format(owner, item, n=n, r=n % 5) for n, (owner, item) in enumerate(pairs)]
        return sets, [*preamble, *body]

    return generate_lines


def make_owner_format(line, preamble=(), **options):
    def generate_lines(lines):
        sets = generate_sets(lines, **freeze_options(options))
        return sets, [*preamble, *(line(owner, items) for owner, items in sets.items())]

    return generate_lines


def format_one_hot(owner, items):
    return ",".join([owner, *(str(int(word in items)) for word in WORDS)])


TITLES_WITH_COMMAS = [*TITLES, *(f"{word}, The" for word in WORDS)][::-1]
AMBIGUOUS_FORMATS = {
    "ratings": make_pair_format("{} {} 0.{r}", owner="{}", items=NUMBERS),
    "shuffled ratings": make_pair_format("{},{},{r},{n}", is_shuffled=True),
    "an empty column": make_pair_format("{},{},,{n}"),
    "titles and ratings": make_pair_format("{}\t{}\t{r}", items=TITLES),
    "an index": make_pair_format("{n},{},{}", owner="{}", items=NUMBERS),
    "an index and a header": make_pair_format("{n},{},{}", [",user_id,item_id"]),
    "quoted, with semicolons": make_pair_format('"{}";"{}";"{r}"', ['"User";"ISBN";"Rating"']),
    "titles with commas": make_pair_format('{},"{}"', ["user,title"], items=TITLES_WITH_COMMAS),
    "double colons": make_pair_format("{}::{}::{r}::{n}", owner="{}", items=NUMBERS),
    "Hive": make_pair_format("{}\x01{}"),
    "Hive, with more columns": make_pair_format("{}\x01{}\x01{n}"),
    "hashtags": make_pair_format("{},{}", owner="#u{}"),
    "hashtags and a header": make_pair_format("{},{}", ["tag,post"], owner="#u{}"),
    "names after a tab": make_pair_format("{}\t{}", items=TITLES),
    "shuffled names after a tab": make_pair_format("{}\t{}", items=TITLES, is_shuffled=True),
    "names with commas after a tab": make_pair_format(
        "{}\t{}", items=[f"{t}, The" for t in TITLES]
    ),
    "names before a tab": make_pair_format("{}\t{}", owner="Ann Lee{}"),
    "JSON pairs": make_pair_format('{{"user":{},"item":{}}}', owner="{}", items=NUMBERS),
    "JSON lists": make_owner_format(
        lambda owner, items: json.dumps({"user": owner, "apps": items})
    ),
    "Hive's arrays": make_owner_format(lambda owner, items: f"{owner}\x01" + "\x02".join(items)),
    "Python's lists": make_owner_format(lambda owner, items: f'{owner},"{items}"', ["user,item"]),
    "Python's lists after a tab": make_owner_format(lambda owner, items: f"{owner}\t{items}"),
    "a column of lists": make_owner_format(lambda owner, items: f"{owner},mon,{'|'.join(items)}"),
    "lists after a comma": make_owner_format(lambda owner, items: f"{owner},{' '.join(items)}"),
    "lists after a space": make_owner_format(lambda owner, items: f"{owner} {','.join(items)}"),
    "a colon after each owner": make_owner_format(
        lambda owner, items: f"{owner}: {' '.join(items)}"
    ),
    "a spreadsheet's delimiter line": make_owner_format(
        lambda owner, items: ",".join([owner, *items]), ["sep=,"]
    ),
    "a header whose words recur": make_pair_format(
        "{}\t{}", ["Player_No\tRed Name"], owner="{}", items=TITLES
    ),
    "quoted lists": make_owner_format(lambda owner, items: f'{owner},"{",".join(items)}"'),
    "names between tabs": make_owner_format(
        lambda owner, items: "\t".join([owner, *items]), items=TITLES
    ),
    "padding": make_owner_format(lambda owner, items: ",".join([owner, *items, *["nan"] * 8][:9])),
    "one-hot": make_owner_format(format_one_hot, [",".join(["user", *WORDS])], items=WORDS),
    "baskets": make_owner_format(lambda _, items: " ".join(items), owner="{}", items=NUMBERS),
    "baskets of names": make_owner_format(
        lambda _, items: ",".join(items), owner="{}", items=TITLES
    ),
}
UNSUPPORTED_FORMATS = {
    "tuples": make_pair_format("({},{})"),
    "unquoted lists": make_owner_format(lambda owner, items: f"{owner} [{', '.join(items)}]"),
    "a count before each list": make_owner_format(
        lambda _, items: " ".join([str(len(items)), *items])
    ),
    "commas in owners": make_owner_format(
        lambda owner, items: " ".join([owner, *items]), owner="a{0},b{0}"
    ),
}
PLAIN_FORMATS = {
    "sets": make_owner_format(lambda owner, items: " ".join([owner, *items])),
    "numbered owners": make_owner_format(
        lambda o, items: " ".join([o, *items]), owner="{}", items=NUMBERS
    ),
    "sets of one size": make_owner_format(lambda o, items: " ".join([o, *items]), sizes=[3]),
    "numbered top tens": make_owner_format(
        lambda o, items: " ".join([o, *items]), owner="{}", sizes=[10]
    ),
    "owners that are items": make_owner_format(
        lambda o, items: " ".join([o, *items]), owner="app{}"
    ),
    "words after a tab": make_owner_format(lambda o, items: f"{o}\t{' '.join(items)}", items=WORDS),
    "commas after a tab": make_owner_format(
        lambda o, items: f"{o}\t{', '.join(items)}", items=TITLES
    ),
    "a spreadsheet's rows": make_owner_format(
        lambda o, items: ",".join([o, *items, *[""] * 8][:9]), owner="{}"
    ),
    "owners on two lines": make_owner_format(
        lambda o, items: f"{o} {items[0]}\n{o} {' '.join(items[1:])}", owner="app{}"
    ),
    "owners on two lines, after a tab": make_owner_format(
        lambda o, items: f"{o}\t{items[0]}\n{o}\t{' '.join(items[1:])}"
    ),
    "ids with marks": make_owner_format(
        lambda o, items: " ".join([o, *items]), owner="fe80::{}", items=[f"a|{n}" for n in NUMBERS]
    ),
    "handles": make_pair_format("{} {}", ["% bip", "# note"], owner="@u{}"),
    "pairs of names": make_pair_format(
        "{},{}", items=[f"{t} (1995)" for t in TITLES], is_shuffled=True
    ),
    "quoted titles": make_pair_format('{},"{}"', items=[*TITLES, "Fox, The", "Run, Fox, Run"]),
}


def sort_items(sets):
    return {owner: sorted(items) for owner, items in sets.items()}


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("format_name", PLAIN_FORMATS)
def test_plain_logs_are_not_ambiguous(format_name, size):
    sets, lines = PLAIN_FORMATS[format_name](size)
    assert read_sets("\n".join(lines)) == sort_items(sets)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("format_name", AMBIGUOUS_FORMATS)
def test_the_first_suggestion_is_correct_and_all_suggestions_work(format_name, size):
    sets, lines = AMBIGUOUS_FORMATS[format_name](size)
    text = "\n".join(lines)
    first, *others = find_suggestions(get_error_message(text))
    assert read_sets(text, **parse_options(first)) == sort_items(sets), first
    assert all(read_sets(text, **parse_options(other)) for other in others)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("format_name", [*AMBIGUOUS_FORMATS, *UNSUPPORTED_FORMATS])
def test_one_irregular_line_does_not_hide_the_ambiguity(format_name, size):
    _, lines = (AMBIGUOUS_FORMATS | UNSUPPORTED_FORMATS)[format_name](size)
    for irregular_line in ("odd", f"{lines[5]},1 2\t3")[size > 1000 :]:
        message = get_error_message(
            "\n".join([*lines[:5], irregular_line, *lines[5:]]), max_bad_lines=1
        )
        assert find_suggestions(message), message


def test_a_refusal_previews_each_suggestion():
    assert get_error_message("".join(f"u{n // 3} a{n} 5\n" for n in range(9))).splitlines() == [
        "the.log, line 1: this could be a table of 3 columns: 'u0 a0 5'",
        "Specify how to read it:",
        "  --columns 1,2",
        "      if it is a table, and these are the owner and item columns",
        "      'u0' has 'a0', 'a1', 'a2'",
        "      'u1' has 'a3', 'a4', 'a5'",
        "  --layout sets",
        "      if each line is an owner and its items",
        "      'u0' has 'a0', '5', 'a1', '5', 'a2', ...",
        "      'u1' has 'a3', '5', 'a4', '5', 'a5', ...",
    ]


PAIRS = "u1,a,5\nu2,a,4\nu1,b,3\nu3,c,1\n"
SETS = {"u1": ["a", "b"], "u2": ["a"], "u3": ["c"]}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("user,app,n\n" + PAIRS, {"columns": "user,item"}),
        ("user,app,n\n" + PAIRS, {"columns": "1,4"}),
        ("user,app,n\n" + PAIRS, {"columns": "1,user"}),
        ("user,user,n\n" + PAIRS, {"columns": "user,n"}),
        ("who,what,n\n" + PAIRS, {"columns": "1,2"}),
        ("Daily report\nuser,app,n\n" + PAIRS, {"columns": "user,app"}),
        ("Daily report\nuser,app,n\n" + PAIRS, {"columns": "1,2"}),
        ("Daily report\n\nuser,app,n\n" + PAIRS, {}),
        (PAIRS.replace(",", "|"), {"columns": "1,2"}),
        ("user app\n1 u1 a\n2 u2 a\n3 u1 b\n4 u3 c\n", {"columns": "user,app"}),
        ("u1 a b\nu2 a\nu3 c\nu1 a b a\nu1 a a b b\nu1 b a\n", {"columns": "2,1"}),
        ("u1,a|b\nu2,a\nu3,c|c\nu1,b|a|b\n", {"columns": "1,2"}),
        ("u1,mon,a|b\nu2,mon,a\nu3,mon,c|c\nu1,tue,b|a|b\n", {"item_delimiter": "|"}),
    ],
)
def test_a_suggestion_corrects_wrong_options(text, options):
    first = find_suggestions(get_error_message(text, **options))[0]
    assert read_sets(text, **options | parse_options(first)) == SETS


def test_columns_and_a_layout_exclude_each_other():
    message = get_error_message(PAIRS, layout="baskets", columns="1,2")
    assert message == "--layout baskets reads whole lines: remove --columns"


def test_any_text_gives_ids_that_can_be_written_or_a_refusal():
    generator, suggestion_count = random.Random(11), 0
    alphabet = [
        *'ab01  \t\r\n\n\n,,;"#%|[]{}\0\1',
        "\xa0",
        '""',
        "user",
        "nan",
        "::",
        '{"a":1,"b":',
    ]
    choices = {
        "columns": [None, None, "1,2", "2,1", "a,b", "all"],
        "layout": [None, None, None, "sets", "baskets", "matrix"],
        "delimiter": [None, None, None, ";", " ", "tab", "::", "#"],
        "item_delimiter": [None, None, None, "|", "none"],
        "header": [None, True, False],
        "comments": [None, None, True, False],
    }
    for _ in range(500):
        shapes = ["".join(generator.choices(alphabet, k=generator.randrange(14))) for _ in range(3)]
        text = "\n".join(generator.choices(shapes, [8, 2, 1], k=generator.choice([1, 3, 20])))
        options = {name: generator.choice(values) for name, values in choices.items()}
        options["columns"] = None if options["layout"] else options["columns"]
        options["max_bad_lines"], sets = 1000, defaultdict(list)
        try:
            sets = read_sets(text, **options)
        except Refusal:
            message = get_error_message(text, **options)
            assert message.startswith("the.log"), (text, options)
            for suggestion in find_suggestions(message):
                suggestion_count += 1
                with suppress(Refusal):
                    sets = read_sets(text, **options | parse_options(suggestion))
                assert sets or "null" in message, (text, options, suggestion)
        names = [*sets, *(item for items in sets.values() for item in items)]
        assert all(name and not set(name) & set("\t\r\n\0") for name in names), (text, options)
    assert suggestion_count > 15
