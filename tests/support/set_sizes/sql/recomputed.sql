SELECT format('{} has {} items, not {}', owner, len(items), size)
FROM sample
JOIN sets USING (owner)
WHERE len(items) != size;
