SELECT format('{} and {} have the distance {}, above 1 - threshold', user_a, user_b, distance)
FROM output
WHERE distance * 1000000 > $max_millionths;
