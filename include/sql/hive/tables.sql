-- External tables over the published results. Set the variable `root` to the setting of that name.
--
-- Each day is a partition with a location of its own, so the `-old` backups beside it stay out.
-- `_sets` and the manifest stay out because Hive skips names that start with an underscore.
-- Impala does not, so it is told to keep out of a partition's folders.
-- The marker for NULL is the empty string, which no id is. The usual one, `\N`, could be an id.

CREATE EXTERNAL TABLE IF NOT EXISTS similar_users (
    distance DECIMAL(7, 6) COMMENT '1 - Jaccard similarity',
    user_a STRING COMMENT 'The lesser id, or with top_k the user',
    user_b STRING COMMENT 'The greater id, or with top_k the match'
)
PARTITIONED BY (dt STRING COMMENT 'YYYYMMDD')
ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'
STORED AS TEXTFILE
LOCATION '${hivevar:root}/similar_users/meta'
TBLPROPERTIES ('serialization.null.format' = '', 'impala.disable.recursive.listing' = 'true');

-- For Hive and Spark. Impala cannot scan an ARRAY in a text table: it needs `parquet_tables.sql`.
CREATE EXTERNAL TABLE IF NOT EXISTS picture_relations (
    picture_a STRING COMMENT 'The lesser id',
    picture_b STRING COMMENT 'The greater id',
    owners ARRAY<STRING> COMMENT 'All who list both, sorted'
)
PARTITIONED BY (dt STRING COMMENT 'YYYYMMDD')
ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t' COLLECTION ITEMS TERMINATED BY ','
STORED AS TEXTFILE
LOCATION '${hivevar:root}/picture_relations/meta'
TBLPROPERTIES ('serialization.null.format' = '', 'impala.disable.recursive.listing' = 'true');

CREATE EXTERNAL TABLE IF NOT EXISTS nearest_users (
    id STRING COMMENT 'A user',
    other STRING COMMENT 'One of its top_k nearest',
    score DECIMAL(18, 6) COMMENT 'By the setting measure: greater is nearer',
    shared BIGINT COMMENT 'The apps that both have'
)
PARTITIONED BY (dt STRING COMMENT 'YYYYMMDD')
ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'
STORED AS TEXTFILE
LOCATION '${hivevar:root}/nearest_users/meta'
TBLPROPERTIES ('serialization.null.format' = '', 'impala.disable.recursive.listing' = 'true');

CREATE EXTERNAL TABLE IF NOT EXISTS related_pictures (
    id STRING COMMENT 'A picture',
    other STRING COMMENT 'One of its top_k nearest',
    score DECIMAL(18, 6) COMMENT 'By the setting measure: greater is nearer',
    shared BIGINT COMMENT 'The owners that list both'
)
PARTITIONED BY (dt STRING COMMENT 'YYYYMMDD')
ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'
STORED AS TEXTFILE
LOCATION '${hivevar:root}/related_pictures/meta'
TBLPROPERTIES ('serialization.null.format' = '', 'impala.disable.recursive.listing' = 'true');

CREATE EXTERNAL TABLE IF NOT EXISTS user_groups (
    group_id STRING COMMENT 'The least id in the group',
    size BIGINT COMMENT 'How many users it has',
    `user` STRING COMMENT 'One of them'
)
PARTITIONED BY (dt STRING COMMENT 'YYYYMMDD')
ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'
STORED AS TEXTFILE
LOCATION '${hivevar:root}/user_groups/meta'
TBLPROPERTIES ('serialization.null.format' = '', 'impala.disable.recursive.listing' = 'true');

CREATE EXTERNAL TABLE IF NOT EXISTS recommended_apps (
    `user` STRING COMMENT 'Has at most top_k rows',
    item STRING COMMENT 'An app that the user does not have',
    score DECIMAL(18, 6) COMMENT 'Greater is better. It is not a probability',
    reason STRING COMMENT 'The app of the user that contributes most to the score'
)
PARTITIONED BY (dt STRING COMMENT 'YYYYMMDD')
ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'
STORED AS TEXTFILE
LOCATION '${hivevar:root}/recommended_apps/meta'
TBLPROPERTIES ('serialization.null.format' = '', 'impala.disable.recursive.listing' = 'true');

-- The textbook job's form. Its key is ambiguous: (1, 23) and (12, 3) are two rows with one key.
CREATE VIEW IF NOT EXISTS picture_relations_joined AS
SELECT concat(picture_a, picture_b) AS pair_key, concat_ws(',', owners) AS owners, dt
FROM picture_relations;
