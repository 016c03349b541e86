-- As churn.sql, for uuid_keys: psql -v rows=10000000 -v changes=5000 -v day=1
UPDATE uuid_keys SET amount = amount + 1, updated_at = now()
WHERE id IN (SELECT md5((1 + (hashint8(i + :day * 1000000000::bigint) & 2147483647) % :rows)::text)::uuid
             FROM generate_series(1, :changes * 4 / 5) AS i);
INSERT INTO uuid_keys
SELECT md5(:day || '/' || i)::uuid, md5('account' || i)::uuid, 'fee', 9.99, now() FROM generate_series(1, :changes / 5) AS i;
