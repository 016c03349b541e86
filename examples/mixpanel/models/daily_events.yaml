# Only the days that have gained or lost events are counted again.
type: model
incremental: true
partitions:
  table: by_window.events
  by: {day: "CAST(time AS DATE)"}
sql: |
  SELECT CAST(time AS DATE) AS day, event, count(*) AS events, count(DISTINCT distinct_id) AS users
  FROM by_window.events GROUP BY ALL
