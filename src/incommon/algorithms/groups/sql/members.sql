-- A sample of complete groups. It is selected by hash, so a retry checks the same groups.
CREATE TABLE members AS
WITH sampled AS (
    SELECT group_id, size, hash(group_id) AS sample_key
    FROM groups
    WHERE row_count = size AND size BETWEEN 2 AND $max_size
    QUALIFY sum(size) OVER (ORDER BY sample_key) <= $max_members
)

SELECT sample_key, group_id, sampled.size, "user" FROM output JOIN sampled USING (group_id);

SELECT sample_key, list("user") FROM members GROUP BY sample_key ORDER BY sample_key;
