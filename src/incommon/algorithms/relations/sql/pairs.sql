SELECT format('{} and {} are out of order', picture_a, picture_b)
FROM output
WHERE picture_a >= picture_b;
