# Only the days in which orders were placed, changed or deleted are worked out again.
type: model
incremental: true
partitions:
  table: shop.orders
  by: {day: "CAST(created_at AS DATE)"}
sql: |
  SELECT CAST(created_at AS DATE) AS day, count(*) AS orders, sum(amount) AS revenue
  FROM shop.orders
  WHERE status <> 'returned'
  GROUP BY day
