-- The expected pairs that have no row. Only the matching rows are held in memory.
WITH found_pairs AS MATERIALIZED (
    SELECT picture_a, picture_b FROM <rows> SEMI JOIN expected_pairs USING (picture_a, picture_b)
)

SELECT format('{} and {} have no row', picture_a, picture_b)
FROM (FROM expected_pairs EXCEPT FROM found_pairs);
