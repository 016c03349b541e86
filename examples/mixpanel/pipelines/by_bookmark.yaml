# Goes on from the day of the newest event that it has. An event that arrives with an earlier day is missed.
source:
  url: ${MIXPANEL_URL:-https://data.mixpanel.com}   # or data-eu, data-in
  auth: {type: basic, username: "${MIXPANEL_USER}", password: "${MIXPANEL_SECRET}"}
  rate_limit: [3/s, 60/h]
  timeout: 1h
tables:
  - name: events
    path: /api/2.0/export
    params:
      project_id: ${MIXPANEL_PROJECT_ID}
      from_date: ${window_first_date}
      to_date: ${window_last_date}
    format: jsonl
    flatten: properties
    unix_times: {time: s}
    primary_key: [event, distinct_id, time, $insert_id]   # The export repeats events.
    replication_method: incremental
    replication_key: time
    start: ${MIXPANEL_START:-2026-01-01}
