-- The highlight entries that only the view `later` has. Several rows may give the same entry.
-- Returns their number, and the number of those that only `earlier` has.
CREATE TEMP TABLE later_entries AS SELECT [{ids}] AS ids, {figure} AS figure FROM later;

CREATE TEMP TABLE earlier_entries AS SELECT [{ids}] AS ids FROM earlier;

CREATE TEMP TABLE added AS FROM later_entries ANTI JOIN earlier_entries USING (ids);

SELECT
    (SELECT count(DISTINCT ids) FROM added),
    (SELECT count(DISTINCT ids) FROM earlier_entries ANTI JOIN later_entries USING (ids));
