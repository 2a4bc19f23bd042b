-- Two owners in byte order. With top_k: in either order, and at most that many rows per owner.
SELECT format('{} and {} are out of order', user_a, user_b)
FROM output
WHERE user_a = user_b OR (user_a > user_b AND $top_k IS NULL)

UNION ALL
SELECT format('{} has {} matches, more than top_k', user_a, count(*))
FROM output
WHERE $top_k IS NOT NULL
GROUP BY user_a
HAVING count(*) > $top_k;
