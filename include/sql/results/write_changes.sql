COPY (SELECT sign, replace(line, chr(10), ',') FROM changes ORDER BY {key})
TO $path (FORMAT csv, DELIMITER '\t', QUOTE '', ESCAPE '', HEADER false);
