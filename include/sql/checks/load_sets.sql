-- The staged sets: all, or those that the sample refers to. An owner without items is left out,
-- because no row may contain it.
CREATE OR REPLACE TABLE sets AS
WITH lines AS (SELECT unnest(string_split(content, chr(10))) AS line FROM read_text($path))

SELECT ids[1] AS owner, ids[2:] AS items
FROM (SELECT string_split(line, chr(9)) AS ids FROM lines)
WHERE len(ids) > 1;
