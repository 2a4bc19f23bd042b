-- The views `earlier` and `later` hold a job's rows. {key} are the columns that identify a row,
-- and {line} formats a row as its line of TSV, but with line breaks between a list's ids.
-- The result is a table, since a join and a sort that both spill would compete for the memory.
CREATE TEMP TABLE changes AS
SELECT
    {key},
    CASE WHEN old.line IS NULL THEN '+' WHEN new.line IS NULL THEN '-' ELSE '~' END AS sign,
    coalesce(new.line, old.line) AS line
FROM (SELECT {key}, {line} AS line FROM earlier) AS old
FULL JOIN (SELECT {key}, {line} AS line FROM later) AS new USING ({key})
WHERE old.line IS DISTINCT FROM new.line;

SELECT sign, count(*) FROM changes GROUP BY sign;
