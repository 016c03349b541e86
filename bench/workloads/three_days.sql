-- Corrects orders of three days that lie far apart: psql -v rows=10000000 -v changes=3000 -v day=1 -f three_days.sql
UPDATE orders
SET amount = amount + 1, updated_at = timestamptz '2025-01-01 00:00+00' + :day * interval '1 day'
WHERE id IN (SELECT (:rows / 86400 * part / 4 + :day) * 86400 + 1 + n * 83 % 86000
             FROM generate_series(1, 3) AS part, generate_series(1, :changes / 3) AS n);
