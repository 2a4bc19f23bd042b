SELECT format('{} has {} recommendations', "user", count(*))
FROM output
GROUP BY "user"
HAVING count(*) > $top_k

UNION ALL
SELECT format('the recommendations of {} are not sorted by score and item', later."user")
FROM output AS earlier
JOIN output AS later ON later.rowid = earlier.rowid + 1
WHERE later."user" = earlier."user"
    AND (later.score > earlier.score OR later.score = earlier.score AND later.item < earlier.item);
