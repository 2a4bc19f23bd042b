-- A probe has the expected row count, and no candidate outranks the row that precedes it.
-- A candidate without a row counts as following the last row.
WITH ranked_rows AS MATERIALIZED (
    SELECT id, other, row_number() OVER (PARTITION BY id ORDER BY rowid) AS rank FROM probe_rows
),

row_counts AS (
    SELECT id, coalesce(actual, 0) AS actual, expected
    FROM (SELECT id, least(count(*), $top_k) AS expected FROM candidates GROUP BY id)
    LEFT JOIN (SELECT id, count(*) AS actual FROM ranked_rows GROUP BY id) USING (id)
),

ranked_candidates AS (
    SELECT candidates.*, coalesce(rank, actual + 1) - 1 AS previous_rank
    FROM candidates
    JOIN row_counts USING (id)
    LEFT JOIN ranked_rows USING (id, other)
)

SELECT format('{} has {} neighbours, and should have {}', id, actual, expected)
FROM row_counts
WHERE actual != expected

UNION ALL
SELECT format('{} is nearer to {} than {} is', later.other, later.id, earlier.other)
FROM ranked_candidates AS later
JOIN (FROM ranked_rows JOIN candidates USING (id, other)) AS earlier
    ON earlier.id = later.id AND earlier.rank = later.previous_rank
WHERE CASE
    -- Only llr needs a tolerance: the other scores are single divisions, whose ties are exact.
    WHEN $measure = 'llr' AND (later.shared != earlier.shared OR later.size != earlier.size)
        THEN later.score > earlier.score + 0.000001
    WHEN later.score = earlier.score THEN later.other < earlier.other
    ELSE later.score > earlier.score
END;
