SELECT format('{} has several rows', owner) FROM output GROUP BY owner HAVING count(*) > 1;
