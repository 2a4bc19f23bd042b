SELECT count(*) FROM output;
