-- Drops the rows whose sets were not loaded.
DELETE FROM sample WHERE sample_key > $last_sample_key;
