SELECT format('{} is recommended to {} with a score of {}', item, "user", score)
FROM output
WHERE score <= 0;
