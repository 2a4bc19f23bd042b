-- Ids are plain text, without quoting, escapes or comments. An empty field is NULL.
CREATE MACRO read_tsv(paths, column_types, skipped_lines, max_line_bytes) AS TABLE
FROM read_csv(
    paths, columns = column_types, skip = skipped_lines, header = false, auto_detect = false,
    delim = '\t', new_line = '\n', quote = '', escape = '', hive_partitioning = false,
    max_line_size = max_line_bytes, buffer_size = 4 * max_line_bytes
);
