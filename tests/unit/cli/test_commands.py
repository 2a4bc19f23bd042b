import os
import pty
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from incommon.cli.main import main
from tests.support.algorithms import compute_command_rows, format_set_lines

INCOMMON = str(Path(sys.executable).with_name("incommon"))
LOG = "u1 a b c\nu2 a b c\nu3 a b d\nu4 a\nu5\n"


@pytest.fixture
def log(tmp_path):
    (tmp_path / "apps.log").write_text(LOG)
    return tmp_path / "apps.log"


def test_rows_go_to_stdout_and_the_summary_to_stderr():
    process = subprocess.run([INCOMMON, "similar", "-"], input=LOG, capture_output=True, text=True)
    assert process.stdout == "0.000000\tu1\tu2\n"
    assert "5 owners, 4 items, 1 rows in " in process.stderr


def test_a_closed_pipe_is_not_an_error(tmp_path):
    (tmp_path / "log").write_text(format_set_lines([("hub", map(str, range(2000)))]))
    compute_command_rows(tmp_path, "relations", tmp_path / "log")  # compiles the kernels
    script = 'set -o pipefail; "$0" relations log | head -1'
    process = subprocess.run(["bash", "-c", script, INCOMMON], cwd=tmp_path, capture_output=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, b"0\t1\thub\n", b"")


def test_slow_work_shows_a_progress_bar_on_a_terminal():
    script = "import time, incommon.jit.parallel as p; *p.parallel_map(time.sleep, [0.7], 'Job'),"
    controller, terminal = pty.openpty()
    subprocess.run(["stty", "cols", "80", "rows", "24"], stdin=terminal, check=True)
    subprocess.run([sys.executable, "-c", script], stderr=terminal, check=True)
    assert b"Job: 100%" in os.read(controller, 4096)


def test_help_loads_no_heavy_library():
    script = "import sys, incommon.cli.main as m; m.build_parser(['similar']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba", "airflow", "duckdb", "requests"} & set(loaded)


def test_an_error_while_writing_keeps_the_old_output(log, monkeypatch, capsys):
    def raise_disk_full(*_):
        yield b"half a row"
        raise OSError(28, "No space left on device")

    output = log.with_name("out")
    output.write_text("old")
    monkeypatch.setattr("incommon.formats.writers.text.TextWriter.encode_chunks", raise_disk_full)
    assert main(["similar", str(log), "-o", str(output)]) == 1
    assert f"No space left on device: '{output}'" in capsys.readouterr().err
    assert output.read_text() == "old"
    assert sorted(log.parent.iterdir()) == [log, output]


def test_the_output_is_private_and_never_replaces_a_log_or_a_device(log):
    assert main(["similar", str(log), "-o", str(log)]) == 1
    assert log.read_text() == LOG
    pipe = log.with_name("pipe")
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    assert main(["similar", str(log), "-o", str(pipe)]) == 0
    assert os.read(reader, 100) == b"0.000000\tu1\tu2\n"
    compute_command_rows(log.parent, "similar", log)
    assert not log.with_name("rows").stat().st_mode & stat.S_IRWXO


def test_filtered_data_is_counted(log, capsys):
    ignored = log.with_name("preinstalled")
    ignored.write_text("\ufeff# from the factory\r\nc\r\nd \r\nunknown\r\n")
    options = "--ignore-items", ignored, "--min-items", 2, "--top-k", 1
    rows = compute_command_rows(log.parent, "similar", log, *options)
    assert rows == ["0.000000\tu1\tu2", "0.000000\tu2\tu1", "0.000000\tu3\tu1"]
    assert (
        "1 owners with no items, 3 links to ignored items, 1 owners under min_items, "
        "3 matches beyond top_k"
    ) in capsys.readouterr().err
    options = "--max-items", 3, "--min-common", 3
    assert compute_command_rows(log.parent, "relations", LOG + "u6 a b c d\n", *options) == [
        "a\tb\tu1,u2,u3"
    ]
    assert "1 owners over max_items, 4 pairs under min_common" in capsys.readouterr().err


def test_bad_lines_are_kept_beside_the_output(tmp_path):
    assert compute_command_rows(tmp_path, "similar", LOG + "u6 x,y\n", "--max-bad-lines", 1)
    assert (tmp_path / "rows.bad_lines").read_text().endswith("\tu6 x,y\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--threshold", "70"], "--threshold cannot be '70'"),
        (["--threshold", "0.0001", "--method=minhash"], "use --method exact"),
        (["--recall", "1"], "the method exact"),
        (["--method", "lsh"], "one of auto, exact, minhash, estimate"),
        (["--ignore-items", "absent.txt"], "absent.txt"),
        (["-o", "absent/rows"], "there is no directory"),
        (["--max-items", "2"], "--max-items does not apply to similar"),
        (["--min-common=2"], "--min-common does not apply to similar"),
        (["--no-app-header"], "--no-app-header does not apply to similar"),
        (["--reducers", "2"], "--reducers does not apply to similar"),
        (["--num-hashes", "9", "--method", "minhash"], "does not apply with --method minhash"),
        (["--method", "exact", "--seed", "2"], "--seed does not apply with --method exact"),
        (["-o", "rows.xlsx"], "the formats are"),
        (["absent.log"], "absent.log: no such file"),
    ],
)
def test_an_invalid_option_gets_one_message(log, capsys, options, message):
    assert main(["similar", str(log), *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize("option", ["--top-k", "--threshold"])
def test_only_an_explicit_option_must_apply(log, capsys, monkeypatch, option):
    assert main(["relations", option, "1", str(log)]) == 1
    assert capsys.readouterr().err == f"incommon: {option} does not apply to relations\n"
    monkeypatch.setenv("INCOMMON_" + option[2:].replace("-", "_").upper(), "1")
    assert len(compute_command_rows(log.parent, "relations", log)) == 5


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_command_leaves_no_file(tmp_path, number):
    # Under nohup, or in the background, the tests themselves ignore some.
    command = ["env", "--default-signal", INCOMMON, "similar", "-", "-o", tmp_path / "rows"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(LOG.encode() * 10_000)  # more than a pipe holds, so it is being read
        assert list(tmp_path.iterdir())
        process.send_signal(number)
        process.stdin.close()
        assert (process.wait(), process.stderr.read()) == (128 + number, b"")
    assert not list(tmp_path.iterdir())


def test_running_out_of_memory_gets_one_message(log, capsys, monkeypatch):
    monkeypatch.setattr("incommon.direct.run.merge_in_memory", lambda *_: bytearray(1 << 60))
    assert main(["similar", str(log)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "ran out of memory" in line


def test_compiling_is_announced_once_and_writes_only_to_the_users_cache(tmp_path):
    script = (
        "import sys; from incommon.sets import ids;"
        "print(ids.hash_ids(ids.from_strings(['foo']))[0], 'numba' in sys.modules)"
    )
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    first, second = (
        subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
        for _ in range(2)
    )
    assert first.stderr.count(b"Compiling") == 1
    assert (first.stdout, second.stdout) == (b"4138058784 True\n", b"4138058784 False\n")
    assert (second.returncode, second.stderr) == (0, b"")
    assert list(tmp_path.rglob("*.o"))
    assert not list((Path(__file__).parents[3] / "src").rglob("*.o"))
