-- The number of items that recomputing each sampled row reads. An algorithm may override this file.
CREATE TABLE costs AS
-- Materialized, or the join would copy a set for each row that refers to it.
WITH sizes AS MATERIALIZED (SELECT owner, len(items) AS size FROM sets)

SELECT sample_key, sum(size) AS cost FROM sampled_owners JOIN sizes USING (owner) GROUP BY ALL;
