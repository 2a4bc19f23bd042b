-- Loads the unparsed rows, and returns those with a field that is empty or invalid for its type.
CREATE TABLE raw_rows AS FROM <source>;

SELECT format('bad row: {}', concat_ws(' ', UNPACK(COLUMNS(*)::VARCHAR)))
FROM raw_rows
WHERE (<is_well_formed>) IS NOT TRUE;
