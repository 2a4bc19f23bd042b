-- The probes are the owners whose rows are recomputed. Without $has_all_rows, only owners that have
-- all of their rows in `output` are eligible. One is kept if those before it are within $budget.
CREATE TABLE probes AS
SELECT id, owner_key
FROM (
    FROM owners
    WHERE $has_all_rows OR id IN (SELECT "user" FROM output GROUP BY ALL HAVING count(*) = $top_k)
    ORDER BY owner_key
    LIMIT $max_probes
)
QUALIFY (sum(size) OVER (ORDER BY owner_key) - size) * $item_neighbours < $budget;

SELECT count(*) FROM probes;
