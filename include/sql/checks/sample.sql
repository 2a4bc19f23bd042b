-- The rows to recompute. `sample_key` is a hash, so a retry checks the same rows, and every prefix
-- of the sample is spread over the output.
CREATE TABLE sample AS
SELECT hash(rowid) AS sample_key, * FROM output ORDER BY sample_key LIMIT $sample_size;

-- The owners whose sets that requires. A list may have thousands, so only its two ends are taken.
CREATE VIEW sampled_owners AS SELECT sample_key, unnest(<sampled_owners>) AS owner FROM sample;

SELECT sample_key, list(owner) FROM sampled_owners GROUP BY sample_key ORDER BY sample_key;
