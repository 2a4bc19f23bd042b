-- Each key is unique. Hashes group faster than ids, and leave only a few rows to compare exactly.
SELECT format('{} occurs {} times', concat_ws(' and ', <key>), count(*))
FROM output
WHERE hash(<key>) IN (SELECT hash(<key>) FROM output GROUP BY ALL HAVING count(*) > 1)
GROUP BY <key>
HAVING count(*) > 1;
