-- The true pairs that the rows lack. The rows are scanned once, against the few true pairs.
CREATE TABLE true_pairs AS FROM <true_pairs>;

WITH found AS MATERIALIZED (
    SELECT user_a, user_b FROM <rows> SEMI JOIN true_pairs USING (user_a, user_b)
)

FROM true_pairs EXCEPT FROM found;
