-- Every row has its group's size, and the group's id is a member. A sample may lack some rows.
SELECT format('the group {} has {} rows, but the size {}', group_id, row_count, max_size)
FROM groups
WHERE size != max_size OR row_count > size OR (row_count < size AND $has_all_rows)

UNION ALL
SELECT format('the group {} does not contain the owner with that id', group_id)
FROM groups
WHERE row_count = size AND first_member != group_id;
