SELECT format('{} and {} share {}, less than min_common', id, other, shared)
FROM output
WHERE shared < $min_common

UNION ALL
SELECT format('{} and {} have an impossible {} of {}', id, other, $measure, score)
FROM output
WHERE CASE $measure WHEN 'count' THEN score != shared WHEN 'llr' THEN false ELSE score > 1 END;
