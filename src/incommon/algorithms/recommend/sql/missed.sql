-- An item that a probe neither has nor is recommended scores no more than its last row. With fewer
-- than `top_k` rows, it has no score at all.
WITH last_scores AS (
    SELECT owner_key, min(score::DOUBLE) AS last_score
    FROM probe_rows
    GROUP BY owner_key
    HAVING count(*) >= $top_k
)

SELECT format('{} lacks a recommendation that scores at least {:.6f}', id, min_score)
FROM score_bounds
ANTI JOIN probe_rows USING (owner_key, target)
ANTI JOIN (SELECT owner_key, source AS target FROM probe_links) USING (owner_key, target)
JOIN probes USING (owner_key)
LEFT JOIN last_scores USING (owner_key)
WHERE min_score > coalesce(last_score, 0);
