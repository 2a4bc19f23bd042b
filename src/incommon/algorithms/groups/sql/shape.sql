SELECT format('the group {} has the size {}, below min_size', group_id, size)
FROM output
WHERE size < $min_size

UNION ALL
SELECT format('the group id {} is not its smallest member: it contains {}', group_id, "user")
FROM output
WHERE "user" < group_id;
