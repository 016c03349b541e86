-- The benchmark table of orders.sql, for MySQL: SET @count = 10000000, then run this.
-- Every value is a function of the id, so two loads hold the same data.
DROP TABLE IF EXISTS orders, thousand;
CREATE TABLE orders (
    id          bigint        NOT NULL PRIMARY KEY,
    customer_id int           NOT NULL,
    status      varchar(16)   NOT NULL,
    amount      decimal(12,2) NOT NULL,
    quantity    int           NOT NULL,
    is_gift     boolean       NOT NULL,
    reference   binary(16)    NOT NULL,
    note        varchar(255),
    created_at  timestamp(6)  NOT NULL,
    updated_at  timestamp(6)  NOT NULL
);
CREATE TABLE thousand (i int PRIMARY KEY);
INSERT INTO thousand WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999) SELECT i FROM n;
SET sql_log_bin = 0;
INSERT INTO orders
SELECT i,
       h % 1000000,
       ELT(1 + h % 4, 'new', 'paid', 'shipped', 'returned'),
       (h % 500000) / 100,
       1 + h % 9,
       h % 20 = 0,
       UNHEX(LEFT(SHA2(i, 256), 32)),
       IF(h % 3 > 0, CONCAT('leave at door ', h % 997, ', code ', h), NULL),
       TIMESTAMP '2024-01-01 00:00:00' + INTERVAL i SECOND,
       TIMESTAMP '2024-01-01 00:00:00' + INTERVAL i + h % 3600 SECOND
FROM (SELECT i, CRC32(i) & 2147483647 AS h
      FROM (SELECT 1 + a.i * 1000000 + b.i * 1000 + c.i AS i FROM thousand AS a, thousand AS b, thousand AS c
            WHERE a.i * 1000000 < @count) AS ids
      WHERE i <= @count ORDER BY i LIMIT 18446744073709551615) AS mix;
SET sql_log_bin = 1;
ANALYZE TABLE orders;
