-- A small shop: 50,000 orders, 200,000 events and a table of countries.
CREATE TABLE countries (code TEXT PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE orders (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    country    TEXT NOT NULL REFERENCES countries,
    status     TEXT NOT NULL,
    amount     NUMERIC(10,2) NOT NULL,
    created_at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP,
    updated_at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE TABLE events (id INTEGER PRIMARY KEY AUTOINCREMENT, order_id INTEGER NOT NULL, kind TEXT NOT NULL);

INSERT INTO countries VALUES ('BR', 'Brazil'), ('DE', 'Germany'), ('JP', 'Japan'), ('KE', 'Kenya'), ('US', 'United States');

WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000)
INSERT INTO orders
SELECT i, substr('BRDEJPKEUS', 1 + i * i / 7 % 5 * 2, 2), iif(i % 9 = 0, 'paid', 'shipped'),
       (500 + i * 7919 % 20000) / 100.0, datetime('2024-01-01', '+' || (i * 10) || ' minutes'),
       datetime('2024-01-01', '+' || (i * 10 + 5) || ' minutes')
FROM n;

INSERT INTO events (order_id, kind)
SELECT orders.id, kinds.value FROM orders, json_each('["viewed", "ordered", "paid", "packed"]') AS kinds;
