-- A score is within its bounds and covers its reason's weight, and no other source weighs more.
WITH compared AS (
    SELECT "user", item, reason, score, weight, min_reason_weight, max_score,
        min_score + CASE WHEN NOT is_certain THEN weight - $tolerance ELSE 0 END AS min_score
    FROM probe_rows
    SEMI JOIN targets USING (target)
    LEFT JOIN score_bounds USING (owner_key, target)
    LEFT JOIN kept_weights USING (source, target)
)

SELECT format(
    '{} scores {} for {}, but the input gives {:.6f} to {:.6f}',
    item, score, "user", coalesce(min_score, 0), coalesce(max_score, 0)
)
FROM compared
WHERE (score::DOUBLE BETWEEN min_score AND max_score) IS NOT TRUE

UNION ALL
SELECT format('{} is not what contributes most to {} for {}', reason, item, "user")
FROM compared
WHERE (weight >= min_reason_weight - 2 * $tolerance) IS NOT TRUE;
