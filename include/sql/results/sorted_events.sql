FROM events ORDER BY greatest(size, previous_size) DESC, group_id, previous_group_ids;
