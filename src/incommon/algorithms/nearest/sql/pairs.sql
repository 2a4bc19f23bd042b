SELECT format('{} is its own neighbour', id) FROM output WHERE id = other

UNION ALL
SELECT format('{} has {} neighbours, more than top_k', id, count(*))
FROM output
GROUP BY id
HAVING count(*) > $top_k

UNION ALL
SELECT format('the neighbours of {} are not sorted by descending score', later.id)
FROM output AS earlier
JOIN output AS later ON later.rowid = earlier.rowid + 1
WHERE later.id = earlier.id AND later.score > earlier.score;
