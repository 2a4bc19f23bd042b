-- An owner or an item is keyed by the 64-bit hash of its id.
CREATE TABLE owners (id VARCHAR, owner_key UBIGINT, size BIGINT, is_training BOOLEAN);
CREATE TABLE links (owner_key UBIGINT, item UBIGINT);
