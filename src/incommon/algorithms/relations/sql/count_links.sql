SELECT coalesce(sum(len(owners)), 0) FROM output;
