-- The tables of `tables.sql`, for a root with output_format = "parquet". Run one or the other.

CREATE EXTERNAL TABLE IF NOT EXISTS similar_users (
    distance DOUBLE COMMENT '1 - Jaccard similarity',
    user_a STRING COMMENT 'The lesser id, or with top_k the user',
    user_b STRING COMMENT 'The greater id, or with top_k the match'
)
PARTITIONED BY (dt STRING COMMENT 'YYYYMMDD')
STORED AS PARQUET
LOCATION '${hivevar:root}/similar_users/meta'
TBLPROPERTIES ('impala.disable.recursive.listing' = 'true');

CREATE EXTERNAL TABLE IF NOT EXISTS picture_relations (
    picture_a STRING COMMENT 'The lesser id',
    picture_b STRING COMMENT 'The greater id',
    owners ARRAY<STRING> COMMENT 'All who list both, sorted'
)
PARTITIONED BY (dt STRING COMMENT 'YYYYMMDD')
STORED AS PARQUET
LOCATION '${hivevar:root}/picture_relations/meta'
TBLPROPERTIES ('impala.disable.recursive.listing' = 'true');

CREATE EXTERNAL TABLE IF NOT EXISTS nearest_users (
    id STRING COMMENT 'A user',
    other STRING COMMENT 'One of its top_k nearest',
    score DOUBLE COMMENT 'By the setting measure: greater is nearer',
    shared BIGINT COMMENT 'The apps that both have'
)
PARTITIONED BY (dt STRING COMMENT 'YYYYMMDD')
STORED AS PARQUET
LOCATION '${hivevar:root}/nearest_users/meta'
TBLPROPERTIES ('impala.disable.recursive.listing' = 'true');

CREATE EXTERNAL TABLE IF NOT EXISTS related_pictures (
    id STRING COMMENT 'A picture',
    other STRING COMMENT 'One of its top_k nearest',
    score DOUBLE COMMENT 'By the setting measure: greater is nearer',
    shared BIGINT COMMENT 'The owners that list both'
)
PARTITIONED BY (dt STRING COMMENT 'YYYYMMDD')
STORED AS PARQUET
LOCATION '${hivevar:root}/related_pictures/meta'
TBLPROPERTIES ('impala.disable.recursive.listing' = 'true');

CREATE EXTERNAL TABLE IF NOT EXISTS user_groups (
    group_id STRING COMMENT 'The least id in the group',
    size BIGINT COMMENT 'How many users it has',
    `user` STRING COMMENT 'One of them'
)
PARTITIONED BY (dt STRING COMMENT 'YYYYMMDD')
STORED AS PARQUET
LOCATION '${hivevar:root}/user_groups/meta'
TBLPROPERTIES ('impala.disable.recursive.listing' = 'true');

CREATE EXTERNAL TABLE IF NOT EXISTS recommended_apps (
    `user` STRING COMMENT 'Has at most top_k rows',
    item STRING COMMENT 'An app that the user does not have',
    score DOUBLE COMMENT 'Greater is better. It is not a probability',
    reason STRING COMMENT 'The app of the user that contributes most to the score'
)
PARTITIONED BY (dt STRING COMMENT 'YYYYMMDD')
STORED AS PARQUET
LOCATION '${hivevar:root}/recommended_apps/meta'
TBLPROPERTIES ('impala.disable.recursive.listing' = 'true');

-- The textbook job's form. Its key is ambiguous: (1, 23) and (12, 3) are two rows with one key.
CREATE VIEW IF NOT EXISTS picture_relations_joined AS
SELECT concat(picture_a, picture_b) AS pair_key, concat_ws(',', owners) AS owners, dt
FROM picture_relations;
