"""`[input.NAME]` and `[job.NAME]` tables."""

import tomllib
from fractions import Fraction

import pytest

from incommon.cli.main import main
from incommon.config_loader import load_settings, make_settings
from incommon.errors import Refusal

INSTALLS = """
[input.installs]
log = "events/dt=YYYY-MM-DD/*"
columns = ["user_id", "app.id"]
window_days = 28
owner_label = "device"
item_label = "app"
"""
JOBS = """
[job.also_installed]
algorithm = "nearest"
input = "installs"
of = "items"

[job.farms]
algorithm = "groups"
input = "installs"
threshold = 0.9

[job.bundles]
algorithm = "relations"
input = "installs"
"""


def parse_settings(text):
    return make_settings(**tomllib.loads(text))


def declare_job(name, algorithm="similar", input_name="app"):
    return f'[job.{name}]\nalgorithm = "{algorithm}"\ninput = "{input_name}"\n'


@pytest.fixture
def config(tmp_path, monkeypatch):
    (path := tmp_path / "incommon.toml").write_text(INSTALLS + JOBS)
    monkeypatch.setenv("INCOMMON_CONFIG", str(path))
    return path


def test_the_declared_jobs_are_the_default_ones():
    assert parse_settings(INSTALLS).jobs == ("similar_users", "picture_relations")
    assert parse_settings(INSTALLS + JOBS).jobs == ("also_installed", "farms", "bundles")
    selected = parse_settings(f'jobs = ["farms", "user_groups"]\n{INSTALLS}{JOBS}')
    assert [job.input.name for job in selected.enabled_jobs] == ["installs", "app"]


def test_columns_are_named_after_the_labels_of_the_input():
    jobs = parse_settings(INSTALLS + JOBS).all_jobs
    assert {name: [column.name for column in job.columns] for name, job in jobs.items()} == {
        "similar_users": ["distance", "user_a", "user_b"],
        "picture_relations": ["picture_a", "picture_b", "owners"],
        "nearest_users": ["id", "other", "score", "shared"],
        "related_pictures": ["id", "other", "score", "shared"],
        "user_groups": ["group_id", "size", "user"],
        "recommended_apps": ["user", "item", "score", "reason"],
        "also_installed": ["id", "other", "score", "shared"],
        "farms": ["group_id", "size", "device"],
        "bundles": ["app_a", "app_b", "devices"],
    }


def test_flat_spellings_reach_declared_inputs_and_jobs(config, monkeypatch):
    monkeypatch.setenv("INCOMMON_INSTALLS_WINDOW_DAYS", "7")
    settings = load_settings({"farms_min_size": "5", "min_items": 3})
    farms = settings.get_job("farms")
    assert (farms.options.threshold, farms.options.min_size) == (Fraction(9, 10), 5)
    assert (farms.options.min_items, farms.input.options.window_days) == (3, 7)
    assert settings.get_input("app").options.window_days == 1


def test_the_three_per_job_settings_reach_only_their_predefined_jobs():
    settings = parse_settings(f"top_k = 3\nmin_common = 4\nmax_items = 5\n{INSTALLS}{JOBS}")
    for name, value, expected in (
        ("top_k", 3, ["similar_users"]),
        ("min_common", 4, ["picture_relations"]),
        ("max_items", 5, ["picture_relations", "related_pictures"]),
    ):
        jobs = settings.all_jobs.values()
        assert [job.name for job in jobs if getattr(job.options, name, 0) == value] == expected


def test_a_predefined_job_can_be_declared_on_another_input():
    settings = parse_settings(f'{INSTALLS}[job.similar_users]\ninput = "installs"\ntop_k = 2')
    [job] = settings.enabled_jobs
    assert (job.input.name, job.options.top_k) == ("installs", 2)
    assert job.step_names == ("minhash_step1", "minhash_step2")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            declare_job("x", "cosine"),
            "job.x.algorithm cannot be 'cosine': expected one of similar, relations, nearest, "
            "groups, recommend",
        ),
        ('[job.x]\ninput = "app"', "job.x.algorithm is missing: expected one of similar"),
        (declare_job("x", input_name="y"), "job.x.input cannot be 'y': expected one of app, pic"),
        ('[job.x]\nalgorithm = "similar"\ninput = ["app"]', "job.x.input cannot be ['app']"),
        (
            declare_job("x", "nearest") + 'of = "both"',
            "job.x.of cannot be 'both': expected owners or items",
        ),
        (declare_job("x") + 'of = "items"', "job.x.of cannot be 'items': expected owners"),
        (declare_job("x") + "treshold = 1", "treshold in [job.x]; did you mean threshold?"),
        (
            declare_job("x") + "colour = 1",
            "colour in [job.x]: expected one of algorithm, input, of",
        ),
        (
            declare_job("x") + "threshold = 2",
            "job.x.threshold cannot be 2: expected a number above",
        ),
        ("x_top_k = 1\n" + declare_job("x") + "top_k = 2", "job.x.top_k is also set as x_top_k"),
        (
            declare_job("user_groups"),
            "job.user_groups.algorithm cannot be 'similar': expected groups",
        ),
        (declare_job("app"), "job.app needs another name: app is also input.app"),
        (declare_job("logs"), "job.logs needs another name: logs is a directory of the root"),
        (declare_job("clean_up"), "clean_up is a task of the DAG"),
        (declare_job("threshold"), "threshold is a top-level setting"),
        (declare_job('"../x"'), "'job.../x' is not a valid name: expected a lowercase letter"),
        (declare_job("Farms"), "'job.Farms' is not a valid name"),
        (
            '[input.date]\nlog = "YYYYMMDD"\n[input.date_item]',
            "date_item_delimiter would mean both",
        ),
        ("[input.x]", "input.x.log is missing"),
        ('[input.x]\nlog = "x.csv"', "x_log cannot be 'x.csv': expected YYYYMMDD"),
        ('[input.app]\nowner_label = "a b"', "input.app.owner_label cannot be 'a b'"),
        ('[input.app]\nowner_label = "size"', "would give user_groups two columns of one name"),
        ('job = "x"', "job cannot be 'x': expected tables of the form [job.NAME]"),
        ('log = "YYYYMMDD"', "unknown setting log"),
    ],
)
def test_an_invalid_declaration_is_refused_with_its_key(text, message):
    with pytest.raises(Refusal) as refusal:
        parse_settings(text)
    assert message in str(refusal.value)


def test_the_help_of_run_lists_every_top_level_setting(config, capsys):
    with pytest.raises(SystemExit):
        main(["run", "--help"])
    help_text = capsys.readouterr().out
    assert all(f"--{name} " in help_text for name in ("min-size", "reducers", "encoding", "jobs"))
    assert "--NAME-SETTING" in help_text


def test_hive_prints_a_table_for_each_enabled_job(config, capsys):
    assert main(["hive"]) == 0
    ddl = capsys.readouterr().out
    assert ddl.count("CREATE EXTERNAL TABLE") == 3
    assert (
        "`bundles` (\n    `app_a` STRING,\n    `app_b` STRING,\n    `devices` ARRAY<STRING>" in ddl
    )
