-- The textbook job's format. Its key is ambiguous: (1, 23) and (12, 3) are two rows with one key.
CREATE VIEW IF NOT EXISTS `{job}_joined` AS
SELECT concat(`{0}`, `{1}`) AS pair_key, concat_ws(',', `{2}`) AS `{2}`, dt
FROM `{job}`;
