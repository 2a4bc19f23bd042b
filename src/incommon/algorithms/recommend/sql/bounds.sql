-- A source keeps its `item_neighbours` largest weights. One that is clearly below that many others
-- is dropped. One is certain to be kept if it is clearly above the largest that may be dropped, or
-- above one that a row names as its reason. If all targets were recomputed, only near ties remain.
CREATE TABLE kept_weights AS
WITH ranked AS MATERIALIZED (
    SELECT source, target, weight,
        row_number() OVER (PARTITION BY source ORDER BY weight DESC) AS rank,
        least($unknown_targets, pair_count - count(*) OVER (PARTITION BY source)) AS unknown_count,
        (source, target) IN (SELECT (hash(reason), hash(item)) FROM output) AS is_reason
    FROM weights
    JOIN items ON item = source
),

cutoffs AS (
    SELECT source,
        coalesce(max(weight) FILTER (rank >= $item_neighbours), 0) AS last_kept,
        least(
            coalesce(max(weight) FILTER (rank + unknown_count > $item_neighbours), 0),
            min(weight) FILTER (is_reason)
        ) AS max_dropped
    FROM ranked
    GROUP BY source
)

SELECT source, target, weight, weight > max_dropped + 2 * $tolerance AS is_certain
FROM ranked
JOIN cutoffs USING (source)
WHERE weight >= last_kept - 2 * $tolerance;

CREATE TABLE score_bounds AS
SELECT owner_key, target,
    coalesce(sum(weight - $tolerance) FILTER (is_certain), 0) AS min_score,
    sum(weight + $tolerance) AS max_score,
    coalesce(max(weight) FILTER (is_certain), 0) AS min_reason_weight
FROM probe_links
JOIN kept_weights USING (source)
GROUP BY owner_key, target;

SELECT count(*), count(*) FILTER (max_score - min_score < 0.001 * max_score + 10 * $tolerance)
FROM probe_rows
SEMI JOIN targets USING (target)
LEFT JOIN score_bounds USING (owner_key, target);
