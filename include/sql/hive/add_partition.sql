-- Adds one published day. Set the variables `root`, `job` (the table) and `day` (YYYYMMDD).
-- A rerun or a rollback keeps the directory's name, so a day is added only once.
ALTER TABLE `${hivevar:job}` ADD IF NOT EXISTS PARTITION (dt = '${hivevar:day}')
LOCATION '${hivevar:root}/${hivevar:job}/meta/${hivevar:day}';
