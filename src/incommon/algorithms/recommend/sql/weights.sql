-- The targets whose weights are recomputed: all, if they are within the budget. Otherwise as many
-- as fit, the probes' recommendations first, and among those the cheapest first.
CREATE TABLE targets AS
SELECT item AS target, target_scale
FROM items
QUALIFY sum(pair_count) OVER (
    ORDER BY item NOT IN (SELECT target FROM probe_rows), pair_count, item
) <= $budget;

CREATE TABLE probe_links AS
SELECT owner_key, item AS source FROM links SEMI JOIN probes USING (owner_key);

CREATE TABLE triples AS
SELECT target, owner_key, links.item AS source, weight
FROM links
JOIN (
    SELECT target, owner_key, weight
    FROM links JOIN targets ON item = target JOIN training_owners USING (owner_key)
) USING (owner_key)
WHERE links.item != target;

-- Before each source keeps only its largest, and only from the items that a probe has.
CREATE TABLE weights AS
WITH initial_weights AS MATERIALIZED (
    SELECT source, target, sum(weight) / any_value(denominator) AS initial
    FROM triples
    JOIN items ON item = source
    GROUP BY source, target
),

predictions AS (
    SELECT owner_key, target, sum(initial) AS prediction
    FROM triples
    JOIN initial_weights USING (source, target)
    GROUP BY owner_key, target
),

mean_predictions AS (
    SELECT source, target, weighted_avg(prediction, weight) AS mean_prediction
    FROM (FROM triples SEMI JOIN probe_links USING (source))
    JOIN predictions USING (owner_key, target)
    GROUP BY source, target
)

SELECT source, target, initial / (1 + mean_prediction - initial) * target_scale AS weight
FROM mean_predictions
JOIN initial_weights USING (source, target)
JOIN targets USING (target);

DROP TABLE triples;

SELECT count(*), (SELECT count(*) FROM items) FROM targets;
