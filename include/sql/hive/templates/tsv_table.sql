-- NULL is the empty string, which is never an id. The default, `\N`, could be one.
CREATE EXTERNAL TABLE IF NOT EXISTS `{job}` (
{columns}
)
PARTITIONED BY (dt STRING COMMENT 'YYYYMMDD')
ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t' COLLECTION ITEMS TERMINATED BY ','
STORED AS TEXTFILE
LOCATION '${{hivevar:root}}/{job}/meta'
TBLPROPERTIES ('serialization.null.format' = '', 'impala.disable.recursive.listing' = 'true');
