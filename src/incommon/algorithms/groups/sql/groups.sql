-- The groups according to their rows.
CREATE TABLE groups AS
SELECT
    group_id,
    count(*) AS row_count,
    min(size) AS size,
    max(size) AS max_size,
    min("user") AS first_member
FROM output
GROUP BY group_id;

SELECT count(*) FROM groups;
