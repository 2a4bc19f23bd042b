-- The links of the items in the sampled rows.
CREATE TABLE links AS
FROM (SELECT owner, unnest(items) AS item FROM sets)
WHERE item IN (SELECT picture_a FROM sample UNION SELECT picture_b FROM sample);

-- Starting from the rarer item avoids joining a popular item's owners to each of its rows.
CREATE TABLE costs AS
WITH items AS (SELECT item, count(*) AS owner_count FROM links GROUP BY item)

SELECT
    sample_key,
    least(a.owner_count, b.owner_count) AS cost,
    if(a.owner_count <= b.owner_count, picture_a, picture_b) AS rarer_item
FROM sample
JOIN items AS a ON picture_a = a.item
JOIN items AS b ON picture_b = b.item;
