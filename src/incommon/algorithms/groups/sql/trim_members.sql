-- Keep the groups whose sets are all loaded, up to a total of $budget compared items.
DELETE FROM members
WHERE group_id NOT IN (
    SELECT group_id
    FROM members JOIN sets ON owner = "user"
    GROUP BY sample_key, group_id, size
    HAVING count(*) = size AND size * sum(len(items)) <= $budget
    QUALIFY sum(size * sum(len(items))) OVER (ORDER BY sample_key) <= $budget
);

SELECT count(DISTINCT group_id) FROM members;
