-- The byte count of the loaded fields and their delimiters.
SELECT coalesce(sum(strlen(concat_ws(' ', *COLUMNS(*))) + 1), 0) FROM raw_rows;
