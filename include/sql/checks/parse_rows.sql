-- `output` has the algorithm's columns, as VARCHAR, VARCHAR[], DECIMAL(18, 6) or BIGINT.
CREATE TABLE output AS SELECT <typed_columns> FROM raw_rows;
