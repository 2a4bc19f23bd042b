-- The group of each owner in a true pair. The rows are scanned once, against those few owners.
SELECT "user", group_id FROM <rows> SEMI JOIN (FROM <owners>) USING ("user");
