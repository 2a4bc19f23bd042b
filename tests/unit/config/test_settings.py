from fractions import Fraction

import pytest

from incommon.config_loader import ConfigDocument, load_settings, make_settings
from incommon.errors import Refusal
from incommon.jobs import Job


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("INCOMMON_CONFIG", str(tmp_path / "incommon.toml"))
    return tmp_path / "incommon.toml"


def test_an_option_overrides_a_variable_which_overrides_the_file(config, monkeypatch):
    config.write_text("threshold = 0.1\ntop_k = 1\nseed = 1\n")
    monkeypatch.setenv("INCOMMON_TOP_K", "2")
    monkeypatch.setenv("INCOMMON_SEED", "2")
    options = load_settings({"seed": "3"}).get_job(Job.SIMILAR_USERS).options
    assert (options.threshold, options.top_k, options.seed) == (Fraction(1, 10), 2, 3)


def test_paths_resolve_against_the_files_directory(config):
    config.write_text('inbox = "logs"\n')
    settings = load_settings()
    assert settings.inbox == str(config.with_name("logs"))
    assert settings.root == str(config.with_name("warehouse"))
    assert load_settings({"root": "hdfs://cluster/x"}).root == "hdfs://cluster/x"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("treshold = 0.5", "did you mean threshold"),
        ("threshold = ", "incommon.toml"),
        ("top_k = 0", "top_k cannot be 0"),
        ("top_k = true", "top_k cannot be True"),
        ('jobs = ["users"]', "one or more of similar_users"),
        ("jobconf = 5", "jobconf cannot be 5"),
        ("[similar_users]\nmin_common = 2", r"unknown setting min_common in \[similar_users\]"),
        ('encoding = "klingon"', "text encoding"),
    ],
)
def test_an_invalid_file_is_refused(config, text, message):
    config.write_text(text)
    with pytest.raises(Refusal, match=message):
        load_settings()


def test_an_unknown_variable_is_an_error(config, monkeypatch):
    config.touch()
    monkeypatch.setenv("INCOMMON_TOPK", "2")
    with pytest.raises(Refusal, match="unknown setting topk"):
        load_settings()


def test_each_input_has_separate_read_options():
    settings = make_settings(encoding="gbk", pic_encoding="utf-16", app_columns="2,1")
    apps, pictures = (each.read_options for each in settings.all_inputs.values())
    assert (apps.encoding, apps.columns) == ("gbk", ("2", "1"))
    assert (pictures.encoding, pictures.columns) == ("utf-16", None)


def test_each_job_has_separate_options(config, monkeypatch):
    config.write_text("min_items = 2\nmax_rows = 9\n[similar_users]\nmin_items = 5\n")
    monkeypatch.setenv("INCOMMON_PICTURE_RELATIONS_MAX_ROWS", "7")
    users, pictures = (job.options for job in load_settings().enabled_jobs)
    assert (users.min_items, users.max_rows, pictures.min_items, pictures.max_rows) == (5, 9, 2, 7)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"threshold": 0.9, "jobs": "picture_relations"}, "only picture_relations will run"),
        ({"pic_encoding": "gbk", "jobs": "similar_users"}, "only similar_users will run"),
        ({"seed": 2, "method": "exact"}, 'similar_users runs with method = "exact"'),
        ({"top_k": 2, "similar_users_top_k": 3}, "similar_users_top_k sets it there"),
        ({"reducers": 2}, "only on Hadoop"),
    ],
)
def test_an_option_without_effect_is_refused_but_not_a_line_in_the_file(config, options, reason):
    config.write_text("".join(f"{name} = {value!r}\n" for name, value in options.items()))
    assert load_settings()
    with pytest.raises(Refusal, match=f"^{next(iter(options))} .*{reason}"):
        load_settings(options)


def test_kubernetes_service_variables_are_ignored(config, monkeypatch):
    config.touch()
    for service in ("INCOMMON", "INCOMMON_WEB"):
        for name in ("SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTP", "PORT_80_TCP_ADDR"):
            monkeypatch.setenv(f"{service}_{name}", "80")
        for name in ("PORT", "PORT_80_TCP"):
            monkeypatch.setenv(f"{service}_{name}", "tcp://127.0.0.1:80")
    assert load_settings().port == 8080
    monkeypatch.setenv("INCOMMON_PORT", "81")
    assert load_settings().port == 81


def test_an_explicit_file_overrides_the_shared_environment(tmp_path, monkeypatch):
    (tmp_path / "other.toml").write_text("top_k = 1\n")
    for name, value in {"TOP_K": "2", "QUEUE": "night", "ROOT": "/shared"}.items():
        monkeypatch.setenv(f"INCOMMON_{name}", value)
    settings = load_settings(file=tmp_path / "other.toml")
    top_k = settings.get_job(Job.SIMILAR_USERS).options.top_k
    assert (top_k, settings.queue, settings.root) == (1, "night", f"{tmp_path}/warehouse")
    with pytest.raises(Refusal, match="absent"):
        load_settings(file=tmp_path / "absent.toml")


@pytest.mark.parametrize("value", [5, -1.5, True, "", "\0", "~nobody?", [], [5], {"a": 1}, 10**30])
def test_no_value_gives_a_traceback(config, value):
    config.touch()
    fields, refusal_count = ConfigDocument.read().declarations.fields, 0
    # One flat spelling for each parser is enough.
    for name in {field.metadata["parse"]: name for name, field in fields.items()}.values():
        try:
            load_settings({name: value})
        except Refusal as refusal:
            refusal_count += name in str(refusal)
    assert refusal_count > 10
