SELECT DISTINCT ids, figure FROM added ORDER BY figure DESC, ids LIMIT $max_entries;
