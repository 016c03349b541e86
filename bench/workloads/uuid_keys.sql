-- A table whose keys are in no order: psql -v rows=1000000 -f uuid_keys.sql
DROP TABLE IF EXISTS uuid_keys;
CREATE TABLE uuid_keys AS
SELECT md5(i::text)::uuid AS id,
       md5('account' || h % 100000)::uuid AS account_id,
       (ARRAY['debit', 'credit', 'fee'])[1 + h % 3] AS kind,
       ((h % 500000) / 100.0)::numeric(12,2) AS amount,
       timestamptz '2024-01-01 00:00+00' + i * interval '1 second' AS updated_at
FROM generate_series(1, :rows) AS i,
     LATERAL (SELECT hashint8(i) & 2147483647 AS h) AS mix;
ALTER TABLE uuid_keys ADD PRIMARY KEY (id);
CREATE INDEX ON uuid_keys (updated_at);
VACUUM (FREEZE, ANALYZE) uuid_keys;
