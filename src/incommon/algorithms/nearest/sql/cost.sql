CREATE TABLE costs AS
SELECT sample_key, sum(size) AS cost
FROM (SELECT sample_key, unnest([id, other]) AS id FROM sample)
JOIN sizes USING (id)
GROUP BY sample_key;
