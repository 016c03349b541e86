-- Rows of about 1 kB, most of it text and JSON: psql -v rows=1000000 -f wide.sql
DROP TABLE IF EXISTS wide;
CREATE TABLE wide AS
SELECT i::bigint AS id,
       'user' || h % 200000 || '@example.com' AS email,
       (ARRAY['de', 'fr', 'jp', 'ke', 'us'])[1 + h % 5] AS country,
       'https://example.com/p/' || h % 5000 || '?ref=' || left(a, 12) AS url,
       'Browser/' || h % 40 || '.0 (Linux; build ' || h % 900 || ')' AS agent,
       'Order ' || h || ' has not arrived' AS subject,
       repeat('The parcel ' || left(b, 8) || ' was due on day ' || h % 28 || ', and is läte. ', 2 + h % 12) AS body,
       CASE WHEN h % 4 = 0 THEN a || b END AS signature,
       jsonb_build_object('session', a, 'plan', 'tier' || h % 3, 'flags', jsonb_build_object('beta', h % 2 = 0),
                          'items', jsonb_build_array(jsonb_build_object('sku', h % 9000, 'count', 1 + h % 5),
                                                     jsonb_build_object('sku', h % 7001, 'count', 1))) AS payload,
       jsonb_build_array('tag' || h % 30, 'tag' || h % 47) AS tags,
       (h % 100000) / 7.0::float8 AS score,
       timestamptz '2024-01-01 00:00+00' + i * interval '1 second' AS updated_at
FROM generate_series(1, :rows) AS i,
     LATERAL (SELECT hashint8(i) & 2147483647 AS h, md5(i::text) AS a, md5((-i)::text) AS b) AS mix;
ALTER TABLE wide ADD PRIMARY KEY (id);
CREATE INDEX ON wide (updated_at);
VACUUM (FREEZE, ANALYZE) wide;
