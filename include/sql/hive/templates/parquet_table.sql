CREATE EXTERNAL TABLE IF NOT EXISTS `{job}` (
{columns}
)
PARTITIONED BY (dt STRING COMMENT 'YYYYMMDD')
STORED AS PARQUET
LOCATION '${{hivevar:root}}/{job}/meta'
TBLPROPERTIES ('impala.disable.recursive.listing' = 'true');
