SELECT sign, line FROM changes ORDER BY {key};
