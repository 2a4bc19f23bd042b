-- Every member is reachable from its group's first member through similar pairs.
-- For the method estimate, `sets` holds signatures, as `row:value`, and $num_hashes is given.
WITH RECURSIVE member_sets AS MATERIALIZED (
    SELECT group_id, "user", items FROM members JOIN sets ON owner = "user"
),

pair_counts AS (
    SELECT
        a."user" AS source,
        b."user" AS target,
        list_unique(a.items || b.items) AS union_size,
        len(a.items) + len(b.items) - union_size AS overlap
    FROM member_sets AS a JOIN member_sets AS b USING (group_id)
),

edges AS MATERIALIZED (
    SELECT source, target
    FROM pair_counts
    WHERE overlap * $threshold_denominator >= coalesce($num_hashes, union_size) * $threshold_numerator
),

reached("user") AS (
    SELECT group_id FROM members
    UNION
    SELECT target FROM reached JOIN edges ON source = "user"
)

SELECT format('{} is in the group {}, but no path of similar pairs connects them', "user", group_id)
FROM members
ANTI JOIN reached USING ("user");
