INSERT INTO links
SELECT if($of_items, item, owner), hash(if($of_items, owner, item)) FROM batch;
