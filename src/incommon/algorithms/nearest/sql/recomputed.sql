-- Each sampled row has the exact `shared`, and the expected `score` up to rounding.
WITH sample_links AS MATERIALIZED (
    FROM links WHERE id IN (SELECT id FROM sample UNION SELECT other FROM sample)
),

intersections AS (
    SELECT sample_key, count(*) AS expected_shared
    FROM (SELECT sample_key, other, member FROM sample JOIN sample_links USING (id)) AS a
    SEMI JOIN sample_links AS b ON b.id = a.other AND b.member = a.member
    GROUP BY sample_key
),

compared AS (
    SELECT sample.*, expected_shared,
        compute_score($measure, expected_shared, a.size, b.size, (SELECT count(*) FROM members))
            AS expected_score
    FROM sample
    LEFT JOIN intersections USING (sample_key)
    LEFT JOIN sizes AS a ON a.id = sample.id
    LEFT JOIN sizes AS b ON b.id = sample.other
)

SELECT format(
    '{} and {} have score {} and shared {}, but their sets give {} and {}',
    id, other, score, shared,
    coalesce(round(expected_score, 6)::VARCHAR, 'none'), coalesce(expected_shared, 0)
)
FROM compared
WHERE (shared = expected_shared AND abs(score - expected_score) < 0.00000055) IS NOT TRUE;
