CREATE TABLE probe_rows AS
SELECT "user", item, reason, score::DECIMAL(18, 6) AS score,
    hash("user") AS owner_key, hash(item) AS target, hash(reason) AS source
FROM <rows>
SEMI JOIN probes ON id = "user";
