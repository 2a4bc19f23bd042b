"""`relations` with DuckDB: a self-join on the owner, then a grouping by pair."""

import duckdb
from shared import parse_arguments

LINKS = r"""
CREATE TABLE links AS
SELECT fields[1] AS owner, unnest(list_distinct(fields[2:])) AS item
FROM (
    SELECT list_filter(string_split(replace(line, chr(9), ' '), ' '), lambda f: f <> '') AS fields
    FROM read_csv($log, columns = {line: 'VARCHAR'}, delim = e'\x01', quote = '', escape = '',
                  header = false, auto_detect = false)
)
"""
# Sorting each finished list is much faster than an aggregate with ORDER BY.
ROWS = r"""
COPY (
    SELECT a.item, b.item, array_to_string(list_sort(list(a.owner)), ',')
    FROM links a JOIN links b ON a.owner = b.owner AND a.item < b.item
    GROUP BY a.item, b.item
) TO $out (FORMAT csv, DELIMITER '\t', HEADER false, QUOTE '', ESCAPE '')
"""

arguments = parse_arguments()
database = duckdb.connect(config={"preserve_insertion_order": False})
database.execute("SET enable_progress_bar = false")
database.execute(LINKS, {"log": str(arguments.log)})
database.execute(ROWS, {"out": str(arguments.output)})
