"""The cases in ../shared/cases: each gives the right rows, or a refusal with working options."""

import json
import shlex

import pytest

from incommon.cli.main import main
from tests.conftest import REAL_FILES, require_shared_data
from tests.support.readers import find_suggestions

CASES = REAL_FILES.with_name("cases")
# For other cases without `options`, the first suggestion must give the expected rows.
UNSUPPORTED_FORMATS = {
    "matrix_symmetric.mtx": "Matrix Market",
    "psql_aligned.txt": "psql",
    "delta_table": "Delta Lake",
    "hadoop_part.deflate": ".deflate",
    "spark_tuples.txt": "printed tuples",
    "spmf_names.txt": "SPMF",
}


def list_cases():
    if not CASES.is_dir():
        return [pytest.param(CASES, {}, id="missing")]
    return [
        pytest.param(directory / case["file"], case, id=case["file"])
        for directory in (CASES, CASES / "tables")
        for case in json.loads((directory / "cases.json").read_text())
    ]


@pytest.mark.parametrize(("path", "case"), list_cases())
def test_shared_case(tmp_path, capsys, path, case):
    require_shared_data(CASES)
    output = tmp_path / "rows.tsv"

    def run_command(*options):
        """Return the sorted rows, or the refusal as a string."""
        capsys.readouterr()
        if main([*case["command"], str(path), "-o", str(output), *options]):
            return capsys.readouterr().err
        return sorted(output.read_text().splitlines())

    if case["options"]:
        assert run_command(*case["options"]) == case["rows"]
    if case.get("too_small_to_tell"):
        return
    result = run_command()
    if isinstance(result, list):
        assert result == case["rows"]
        return
    suggestions = [shlex.split(line) for line in find_suggestions(result)]
    for options in suggestions:
        assert isinstance(run_command(*options), list), options
    if path.name in UNSUPPORTED_FORMATS:
        assert UNSUPPORTED_FORMATS[path.name] in result
        assert "not supported" in result
    elif case["options"]:
        assert suggestions or "--max-bad-lines" in result
    else:
        assert run_command(*suggestions[0]) == case["rows"]
