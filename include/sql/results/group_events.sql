-- Compares the groups of the views `earlier` and `later` by their members. {key} is the member.
CREATE TEMP TABLE shared_members AS
SELECT
    earlier.group_id AS previous_id,
    earlier.size AS previous_size,
    later.group_id,
    later.size,
    count(*) AS shared
FROM earlier JOIN later USING ({key})
GROUP BY ALL;

-- A group succeeds another if they share more than half of the smaller one, or if neither shares
-- more with a third. So one member that moves between two large groups merges nothing.
CREATE TEMP TABLE successions AS
FROM shared_members
QUALIFY 2 * shared > least(size, previous_size)
    OR shared = greatest(
        max(shared) OVER (PARTITION BY group_id), max(shared) OVER (PARTITION BY previous_id)
    );

CREATE TEMP TABLE events AS
SELECT
    CASE
        WHEN count(*) > 1 THEN 'merged'
        WHEN max(successor_count) > 1 THEN 'split'
        WHEN size > sum(previous_size) THEN 'grown'
        WHEN size < sum(previous_size) THEN 'shrunk'
        ELSE 'changed'
    END AS event,
    group_id,
    size,
    list(previous_id ORDER BY previous_id) AS previous_group_ids,
    sum(previous_size)::BIGINT AS previous_size
FROM (SELECT *, count(*) OVER (PARTITION BY previous_id) AS successor_count FROM successions)
WHERE shared < greatest(size, previous_size)
GROUP BY group_id, size
UNION ALL
SELECT 'new', group_id, size, [], 0
FROM later ANTI JOIN successions USING (group_id)
WHERE {key} = group_id
UNION ALL
SELECT 'dissolved', '', 0, [group_id], size
FROM earlier ANTI JOIN successions ON earlier.group_id = previous_id
WHERE {key} = group_id;

SELECT event, count(*) FROM events GROUP BY event;
