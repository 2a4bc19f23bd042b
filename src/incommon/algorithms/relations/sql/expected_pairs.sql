-- The pairs with at least min_common owners, for one `picture_a` in every $step.
CREATE TABLE expected_pairs AS
WITH all_links AS NOT MATERIALIZED (SELECT rowid AS owner, unnest(items) AS item FROM sets)

SELECT a.item AS picture_a, b.item AS picture_b
FROM (FROM all_links WHERE hash(item) % $step = 0) AS a
JOIN all_links AS b ON a.owner = b.owner AND a.item < b.item
GROUP BY ALL
HAVING count(*) >= $min_common;

SELECT count(*) FROM expected_pairs;
