-- Drops the rows after the one at which the total cost reaches $budget. The first always remains.
DELETE FROM sample
WHERE sample_key > (
    SELECT min(sample_key)
    FROM (SELECT sample_key, sum(cost) OVER (ORDER BY sample_key) AS total_cost FROM costs)
    WHERE total_cost >= $budget
);

SELECT count(*) FROM sample;
