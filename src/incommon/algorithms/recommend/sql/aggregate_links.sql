-- The factors of the formula in `algorithms/recommend/model.py`.
CREATE TABLE training_owners AS
SELECT owner_key, size,
    pow(size, -$owner_discount) * sum(size) OVER () / sum(pow(size, 1 - $owner_discount)) OVER ()
        AS weight
FROM owners
WHERE is_training;

-- `pair_count` is the number of (owner, other item) pairs that an item occurs in.
CREATE TABLE items AS
SELECT item,
    sum(size - 1)::BIGINT AS pair_count,
    sum(weight) + $regularization * pow(count(*), $penalty_exponent)
        * pow(avg(count(*)) OVER (), 1 - $penalty_exponent) AS denominator,
    pow(count(*), -$popularity_discount) AS target_scale
FROM links
JOIN training_owners USING (owner_key)
GROUP BY item;
