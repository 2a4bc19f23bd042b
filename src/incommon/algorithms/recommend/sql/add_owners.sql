-- `fit_sample` selects by the MurmurHash3 of the id, times 0x9E3779B1, modulo 2^32.
INSERT INTO owners
SELECT id, hash(id), size, murmur::UBIGINT * 2654435761 % 4294967296 < $sample_bound
FROM batch
WHERE size > 0;
