-- Among the owners in `sets`, a sampled row lists exactly those that have both items.
WITH candidates AS MATERIALIZED (
    SELECT picture_a, picture_b, owner, if(rarer_item = picture_a, picture_b, picture_a) AS item
    FROM sample
    JOIN costs USING (sample_key)
    JOIN links ON links.item = rarer_item
),

expected AS (
    SELECT picture_a, picture_b, owner FROM candidates SEMI JOIN links USING (owner, item)
),

actual AS (
    FROM (SELECT picture_a, picture_b, unnest(owners) AS owner FROM sample)
    SEMI JOIN sets USING (owner)
)

SELECT format('{} has {} and {}, but is missing from their row', owner, picture_a, picture_b)
FROM (FROM expected EXCEPT FROM actual)

UNION ALL
SELECT format('{} does not have both {} and {}', owner, picture_a, picture_b)
FROM (FROM actual EXCEPT FROM expected);
