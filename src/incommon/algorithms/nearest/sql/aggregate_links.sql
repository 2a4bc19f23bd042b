CREATE TABLE sizes AS SELECT id, count(*) AS size FROM links GROUP BY id;
CREATE TABLE members AS SELECT member, count(*) AS frequency FROM links GROUP BY member;

-- The check `ids` reads `sets` only to learn which ids exist.
CREATE VIEW sets AS SELECT id AS owner, [id] AS items FROM sizes;
