-- An owner has the reason and lacks the item, and the item is one that the model was fitted on.
WITH own_links AS MATERIALIZED (FROM links WHERE owner_key IN (SELECT hash("user") FROM output))

SELECT format('{} already has {}', "user", output.item)
FROM output
SEMI JOIN own_links ON owner_key = hash("user") AND own_links.item = hash(output.item)

UNION ALL
SELECT format('{} does not have {}, the reason for {}', "user", reason, output.item)
FROM output
ANTI JOIN own_links ON owner_key = hash("user") AND own_links.item = hash(reason)

UNION ALL
SELECT format('{} is not an item of the training owners', output.item)
FROM output
ANTI JOIN items ON items.item = hash(output.item);
