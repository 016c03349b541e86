"""For Airflow 3. The session is the run's own time, so a retry or a backfill of a window table loads the same rows."""

from datetime import UTC, datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG("shop", schedule="@hourly", start_date=datetime(2026, 1, 1, tzinfo=UTC), max_active_runs=1):
    BashOperator(
        task_id="load",
        bash_command='/usr/local/bin/tidegate run --project /srv/shop --session "$SESSION"',
        env={
            "SESSION": "{{ dag_run.run_after.strftime('%Y-%m-%dT%H:%M:%S%z') }}",
            "SHOP_URL": "{{ var.value.shop_secret }}",
        },
        append_env=True,
        retries=2,
    )
