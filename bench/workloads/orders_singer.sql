-- The orders table as a tap's RECORD messages, with a STATE after every 10,000.
-- Times have no zone and no fraction, because dataspoc-pipe fails on either.
\set FETCH_COUNT 10000
SELECT '{"type":"RECORD","stream":"orders","record":' || row_to_json(record) || '}' ||
       CASE WHEN id % 10000 = 0 OR id = :rows
            THEN E'\n{"type":"STATE","value":{"bookmarks":{"orders":{"replication_key":"id","replication_key_value":'
                 || id || '}}}}'
            ELSE '' END
FROM (SELECT id, customer_id, status, amount, quantity, is_gift, reference, note,
             created_at AT TIME ZONE 'UTC' AS created_at, updated_at AT TIME ZONE 'UTC' AS updated_at
      FROM orders) AS record
ORDER BY id;
