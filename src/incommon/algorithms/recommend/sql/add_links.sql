INSERT INTO links SELECT hash(owner), hash(item) FROM batch;
