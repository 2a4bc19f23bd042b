"""Masks erased ids in the embedded Airflow's logs, and in the free text of its database."""

import configparser
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from incommon.errors import RetryableError
from incommon.pipeline.erasure.redaction import IdRedactor
from incommon_airflow.embedded.home import AirflowHome

# Airflow parses these fields of a log record, and a numeric id could match a part of one.
STRUCTURAL_FIELDS = {"timestamp", "level", "logger", "dag_id", "run_id", "task_id", "ti_id"}
# Where error messages and users' notes are stored. Releases of Airflow differ in which exist.
TEXT_COLUMNS = {
    "callback": "output",
    "dag_run_note": "content",
    "import_error": "stacktrace",
    "log": "extra",
    "task_instance": "retry_reason",
    "task_instance_history": "retry_reason",
    "task_instance_note": "content",
}


def redact_home(home: AirflowHome, redactor: IdRedactor, is_dry_run: bool) -> Iterator[str]:
    """Yield each log file and database column that contains an id."""
    for path in sorted(filter(Path.is_file, home.log_directory.rglob("*"))):
        if _redact_log(path, redactor, is_dry_run):
            yield str(path)
    if home.version_file.exists():
        yield from _redact_database(home, redactor, is_dry_run)


def _redact_log(path: Path, redactor: IdRedactor, is_dry_run: bool) -> bool:
    """Rewrite in place, because a running component keeps appending to the same file."""
    with path.open("r+", encoding="utf-8", errors="surrogateescape", newline="\n") as file:
        lines = file.readlines()
        redacted = [_redact_line(line, redactor) for line in lines]
        if redacted != lines and not is_dry_run:
            file.seek(0)
            file.writelines(redacted)
            file.truncate()
    return redacted != lines


def _redact_line(line: str, redactor: IdRedactor) -> str:
    """Mask only the strings of a JSON record, so that it can still be parsed."""
    if (redacted := redactor.redact(line)) == line:
        return line
    with suppress(ValueError):
        if isinstance(record := json.loads(line), dict):
            if (masked := _redact_json(record, redactor)) == record:
                return line
            return json.dumps(masked) + "\n" * line.endswith("\n")
    return redacted


def _redact_json(value: Any, redactor: IdRedactor) -> Any:
    if isinstance(value, dict):
        return {
            key: field if key in STRUCTURAL_FIELDS else _redact_json(field, redactor)
            for key, field in value.items()
        }
    if isinstance(value, list):
        return [_redact_json(element, redactor) for element in value]
    return redactor.redact(value) if isinstance(value, str) else value


def _redact_database(home: AirflowHome, redactor: IdRedactor, is_dry_run: bool) -> Iterator[str]:
    import sqlalchemy

    configuration = configparser.ConfigParser(interpolation=None, strict=False)
    configuration.read(home.directory / "airflow.cfg")
    url = configuration.get(
        "database", "sql_alchemy_conn", fallback="sqlite:///$AIRFLOW_HOME/airflow.db"
    )
    engine = sqlalchemy.create_engine(
        url.replace("$AIRFLOW_HOME", str(home.directory)), isolation_level="AUTOCOMMIT"
    )
    try:
        with engine.connect() as connection:
            inspector = sqlalchemy.inspect(connection)
            for table_name in sorted(TEXT_COLUMNS.keys() & inspector.get_table_names()):
                name = TEXT_COLUMNS[table_name]
                if name not in {column["name"] for column in inspector.get_columns(table_name)}:
                    continue
                column: Any = sqlalchemy.column(name)
                table = sqlalchemy.table(table_name, column)
                texts = connection.scalars(sqlalchemy.select(column).distinct()).all()
                changes = {
                    text: redacted
                    for text in filter(None, texts)
                    if (redacted := _redact_line(text, redactor)) != text
                }
                for text, redacted in () if is_dry_run else changes.items():
                    connection.execute(
                        table.update().where(column == text).values({name: redacted})
                    )
                if changes:
                    yield f"{table_name}.{name} in Airflow's database"
            if engine.dialect.name == "sqlite" and not is_dry_run:
                # Free pages and the write-ahead log keep the text of updated and deleted rows.
                connection.exec_driver_sql("VACUUM")
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlalchemy.exc.SQLAlchemyError as error:
        cause = getattr(error, "orig", type(error).__name__)  # The statement contains the ids.
        raise RetryableError(
            f"cannot redact Airflow's database: {cause}. Run the command again"
        ) from None
    finally:
        engine.dispose()
