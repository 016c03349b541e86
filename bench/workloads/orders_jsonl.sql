-- The orders table as JSON Lines.
\set FETCH_COUNT 10000
SELECT row_to_json(orders) FROM orders ORDER BY id;
