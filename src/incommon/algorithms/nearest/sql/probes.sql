-- The probes are sampled ids, which are compared with all others. Without $has_all_rows, only ids
-- that have all of their rows in `output` are eligible.
CREATE TABLE sampled_links AS
WITH sampled_ids AS (
    SELECT id FROM sizes
    WHERE $has_all_rows OR id IN (SELECT id FROM output GROUP BY id HAVING count(*) = $top_k)
    ORDER BY hash(id)
    LIMIT $max_probes
)

FROM links SEMI JOIN sampled_ids USING (id);

-- An id is kept if the ids before it cost less than $budget, so the first always remains.
CREATE TABLE probes AS
SELECT id
FROM (SELECT id, sum(frequency) AS cost FROM sampled_links JOIN members USING (member) GROUP BY id)
QUALIFY sum(cost) OVER (ORDER BY hash(id)) - cost < $budget;

CREATE TABLE candidates AS
WITH intersections AS (
    SELECT probe_links.id, links.id AS other, count(*) AS shared
    FROM links
    JOIN (FROM sampled_links SEMI JOIN probes USING (id)) AS probe_links USING (member)
    WHERE links.id != probe_links.id
    GROUP BY ALL
    HAVING count(*) >= $min_common
)

SELECT intersections.*, b.size,
    compute_score($measure, shared, a.size, b.size, (SELECT count(*) FROM members)) AS score
FROM intersections
JOIN sizes AS a ON a.id = intersections.id
JOIN sizes AS b ON b.id = other
WHERE score IS NOT NULL;

SELECT count(*), (SELECT count(*) FROM sizes), (SELECT count(*) FROM candidates) FROM probes;
