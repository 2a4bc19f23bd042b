SELECT format('{} has only {} items', owner, size) FROM output WHERE size < $min_set_size;
