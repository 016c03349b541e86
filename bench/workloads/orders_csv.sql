-- The orders table as CSV. Two thirds of the notes hold a comma, and so are quoted.
COPY (SELECT id, customer_id, status, amount, quantity, is_gift::text, reference, note, created_at, updated_at
      FROM orders ORDER BY id)
TO STDOUT (FORMAT csv, HEADER);
