-- The members of an id's set are an owner's items, or an item's owners, as 64-bit hashes. Among
-- 100 million members a collision has probability 1/3,000, and matters only in a sampled set.
CREATE TABLE links (id VARCHAR, member UBIGINT);

-- One cell's term of the log-likelihood ratio of a contingency table with the total `n`.
CREATE MACRO llr_term(observed, row_sum, column_sum, n) AS
CASE WHEN observed > 0 THEN observed * ln(observed::DOUBLE * n / row_sum / column_sum) ELSE 0 END;

-- For two sets of sizes `a` and `b`, among `n` distinct members. NULL if the pair has no score.
CREATE MACRO compute_score(measure, shared, a, b, n) AS CASE
    WHEN measure = 'cosine' THEN sqrt(shared * shared / (a * b))
    WHEN measure = 'jaccard' THEN shared / (a + b - shared)
    WHEN measure = 'count' THEN shared
    WHEN shared * n > a * b THEN 2 * (
        llr_term(shared, a, b, n) + llr_term(a - shared, a, n - b, n)
        + llr_term(b - shared, n - a, b, n) + llr_term(n - a - b + shared, n - a, n - b, n)
    )
END;
