-- A row has at least min_common owners, sorted and distinct.
SELECT format('{} and {} have {} owners, less than min_common', picture_a, picture_b, len(owners))
FROM output
WHERE len(owners) < $min_common

UNION ALL
SELECT format('the owners of {} and {} have "{}" before "{}"', picture_a, picture_b, earlier, later)
FROM (
    -- Comparing adjacent elements is several times cheaper than sorting each list.
    SELECT picture_a, picture_b, unnest(owners[:-2]) AS earlier, unnest(owners[2:]) AS later
    FROM output
    WHERE len(owners) > 1
)
WHERE earlier = '' OR earlier >= later;
