-- The probes have the smallest hashes, so a filter finds their rows. A join would lose the order.
SET VARIABLE max_probe_hash = (SELECT max(hash(id)) FROM probes);

CREATE TABLE probe_rows AS
SELECT id, other FROM <rows> WHERE hash(id) <= getvariable('max_probe_hash');
