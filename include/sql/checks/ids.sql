-- Every id of <checked_table> is in the input, and every owner has items.
SELECT format('{} is not an owner with items', id)
FROM (SELECT unnest(<owners>) AS id FROM <checked_table>)
ANTI JOIN sets ON id = owner

UNION ALL
SELECT format('no owner has the item {}', id)
FROM (SELECT DISTINCT unnest(<items>) AS id FROM <checked_table>)
ANTI JOIN (SELECT unnest(items) AS item FROM sets WHERE $has_item_columns) ON id = item;
