-- Each sampled row has the distance of its two sets, and reaches the threshold exactly.
-- For the method estimate, `sets` holds signatures, as `row:value`, and $num_hashes is given.
WITH pair_counts AS (
    SELECT
        sample.*,
        list_unique(a.items || b.items) AS union_size,
        len(a.items) + len(b.items) - union_size AS overlap,
        coalesce($num_hashes, union_size) AS total
    FROM sample
    JOIN sets AS a ON user_a = a.owner
    JOIN sets AS b ON user_b = b.owner
),

-- Round half to even in integers, because floating point would round some ties the other way.
rounded AS (
    SELECT
        *,
        (total - overlap) * 1000000 // total AS quotient,
        (total - overlap) * 1000000 % total AS remainder,
        quotient + (2 * remainder + quotient % 2 > total)::INTEGER AS millionths
    FROM pair_counts
)

SELECT format(
    '{} and {} share {} of {}, but their row says {}', user_a, user_b, overlap, total, distance
)
FROM rounded
WHERE distance * 1000000 != millionths
    OR overlap * $threshold_denominator < total * $threshold_numerator;
