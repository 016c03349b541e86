openapi: 3.1.0
info:
  title: tidegate
  version: "1"
  description: >-
    What the web page of `tidegate serve` reads and does. Times are RFC 3339, in UTC. Later releases may add members.
    A request may have 64 KiB, and must be sent within 5 seconds.
servers: [{ url: /api/v1 }]
security: [{}, { token: [] }]

paths:
  /openapi.json:
    get:
      operationId: getDescription
      summary: This description
      responses:
        "200": { description: It, content: { application/json: { schema: { type: object } } } }
        default: { $ref: "#/components/responses/Refusal" }
  /overview:
    get:
      operationId: getOverview
      summary: Every pipeline, model and workflow, with its health
      parameters: [$ref: "#/components/parameters/fresh"]
      responses:
        "200": { description: Them, content: { application/json: { schema: { $ref: "#/components/schemas/Overview" } } } }
        default: { $ref: "#/components/responses/Refusal" }
  /activity:
    get:
      operationId: getActivity
      summary: What is running on any machine, and the jobs of this process
      parameters: [$ref: "#/components/parameters/fresh"]
      responses:
        "200": { description: It, content: { application/json: { schema: { $ref: "#/components/schemas/Activity" } } } }
        default: { $ref: "#/components/responses/Refusal" }
  /jobs/{id}:
    get:
      operationId: getJob
      summary: One of the last 200 jobs of this process
      parameters: [{ name: id, in: path, required: true, schema: { type: string } }]
      responses:
        "200": { description: It, content: { application/json: { schema: { $ref: "#/components/schemas/JobDetails" } } } }
        default: { $ref: "#/components/responses/Refusal" }

  /pipelines/{name}:
    get:
      operationId: getPipeline
      summary: A pipeline's tables and runs
      parameters: &details
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/last"
        - $ref: "#/components/parameters/fresh"
      responses:
        "200": { description: It, content: { application/json: { schema: { $ref: "#/components/schemas/Pipeline" } } } }
        default: { $ref: "#/components/responses/Refusal" }
  /pipelines/{name}/run:
    post:
      operationId: runPipeline
      summary: tidegate run
      parameters: &named [$ref: "#/components/parameters/name"]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                tables: &tables { type: array, minItems: 1, items: { type: string }, description: "Default: all" }
                full: { type: boolean, description: Read every row again }
      responses: &job
        "202": { $ref: "#/components/responses/NewJob" }
        "200": { $ref: "#/components/responses/SameJob" }
        default: { $ref: "#/components/responses/Refusal" }
  /pipelines/{name}/verify:
    post:
      operationId: verifyPipeline
      summary: tidegate verify
      parameters: *named
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                tables: *tables
                keys: { type: boolean, description: Compare keys alone }
                repair: { type: boolean, description: Commit the rows that differ }
      responses: *job
  /pipelines/{name}/backfill:
    post:
      operationId: backfillPipeline
      summary: tidegate backfill
      parameters: *named
      requestBody: { $ref: "#/components/requestBodies/Backfill" }
      responses: *job
  /pipelines/{name}/cancel:
    post:
      operationId: cancelPipeline
      summary: Stop its run, on whichever machine, and its waiting jobs
      parameters: *named
      responses: &cancelled
        "200": { $ref: "#/components/responses/Cancelled" }
        default: { $ref: "#/components/responses/Refusal" }

  /models/{name}:
    get:
      operationId: getModel
      summary: A model's SQL, table and runs
      parameters: *details
      responses:
        "200": { description: It, content: { application/json: { schema: { $ref: "#/components/schemas/Model" } } } }
        default: { $ref: "#/components/responses/Refusal" }
  /models/{name}/partitions:
    get:
      operationId: getPartitions
      summary: A page of its partitions, as the next run would find them
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/fresh"
        - { name: search, in: query, description: "In key, data and error, in any case", schema: { type: string } }
        - { name: state, in: query, schema: { enum: [all, done, new, modified, errored, vanished], default: all } }
        - name: sort
          in: query
          schema: { enum: [order, data, state, key, rows, executed_at, duration], default: order }
        - { name: direction, in: query, schema: { enum: [asc, desc], default: asc } }
        - { name: from, in: query, description: Of a cell of the strip, schema: { type: integer, minimum: 0 } }
        - { name: to, in: query, description: Of a cell of the strip, schema: { type: integer, minimum: 0 } }
        - { name: offset, in: query, schema: { type: integer, minimum: 0, default: 0 } }
        - { name: limit, in: query, schema: { type: integer, minimum: 0, maximum: 1000, default: 50 } }
      responses:
        "200": { description: It, content: { application/json: { schema: { $ref: "#/components/schemas/Partitions" } } } }
        default: { $ref: "#/components/responses/Refusal" }
  /models/{name}/run:
    post:
      operationId: runModel
      summary: tidegate run
      parameters: *named
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              description: With none of these, it runs the new and modified partitions.
              properties:
                partitions: { type: array, minItems: 1, items: { type: string }, description: Just those with these keys }
                errored: { type: boolean, description: Just the errored ones }
                full: { type: boolean, description: All of it }
      responses: *job
  /models/{name}/backfill:
    post:
      operationId: backfillModel
      summary: tidegate backfill
      parameters: *named
      requestBody: { $ref: "#/components/requestBodies/Backfill" }
      responses: *job
  /models/{name}/cancel:
    post:
      operationId: cancelModel
      summary: Stop its run, on whichever machine, and its waiting jobs
      parameters: *named
      responses: *cancelled

  /workflows/{name}:
    get:
      operationId: getWorkflow
      summary: A workflow's sessions, without their logs
      parameters: *details
      responses:
        "200": { description: It, content: { application/json: { schema: { $ref: "#/components/schemas/Workflow" } } } }
        default: { $ref: "#/components/responses/Refusal" }
  /workflows/{name}/sessions/{time}:
    get:
      operationId: getSession
      summary: One session, with the log of each step
      parameters:
        - $ref: "#/components/parameters/name"
        - { name: time, in: path, required: true, schema: { type: string } }
      responses:
        "200": { description: It, content: { application/json: { schema: { $ref: "#/components/schemas/Session" } } } }
        default: { $ref: "#/components/responses/Refusal" }
  /workflows/{name}/run:
    post:
      operationId: runWorkflow
      summary: tidegate run. A failed session goes on at the step that failed
      parameters: *named
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                session: { type: string, description: "A date or a time, as for --session" }
                rerun: { type: boolean, description: Start at the first step }
      responses: *job
  /workflows/{name}/backfill:
    post:
      operationId: backfillWorkflow
      summary: tidegate backfill
      parameters: *named
      requestBody: { $ref: "#/components/requestBodies/Backfill" }
      responses: *job
  /workflows/{name}/cancel:
    post:
      operationId: cancelWorkflow
      summary: Stop its session, on whichever machine, and its waiting jobs
      parameters: *named
      responses: *cancelled

  /tables:
    get:
      operationId: getTables
      summary: The tables of the lake
      parameters: [$ref: "#/components/parameters/fresh"]
      responses:
        "200": { description: Them, content: { application/json: { schema: { $ref: "#/components/schemas/Tables" } } } }
        default: { $ref: "#/components/responses/Refusal" }
  /tables/{title}:
    get:
      operationId: getTable
      summary: A table's columns
      parameters:
        - { name: title, in: path, required: true, description: "pipeline.table, or a model's name", schema: { type: string } }
      responses:
        "200": { description: Them, content: { application/json: { schema: { $ref: "#/components/schemas/Columns" } } } }
        default: { $ref: "#/components/responses/Refusal" }
  /query:
    post:
      operationId: query
      summary: One SELECT over the lake's tables. Four may run at once, each with 2 GiB of memory and 64 MiB of answer
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [sql]
              properties:
                sql: { type: string }
                limit: { type: integer, minimum: 1, maximum: 1000000, default: 1000, description: "At most 10,000 unless csv" }
                timeout_seconds: { type: integer, minimum: 1, maximum: 300, default: 30 }
                csv: { type: boolean }
      responses:
        "200":
          description: Its rows
          headers:
            Tidegate-Rows: { description: With csv, schema: { type: integer } }
            Tidegate-Truncated: { description: With csv, schema: { type: boolean } }
          content:
            application/json: { schema: { $ref: "#/components/schemas/Rows" } }
            text/csv: { schema: { type: string } }
        default: { $ref: "#/components/responses/Refusal" }

components:
  securitySchemes:
    token: { type: http, scheme: bearer, description: "Needed if serve was started with TIDEGATE_TOKEN" }

  parameters:
    name: { name: name, in: path, required: true, schema: { type: string } }
    last: { name: last, in: query, description: "Runs (60) or sessions (30)", schema: { type: integer, minimum: 1, maximum: 1000 } }
    fresh:
      name: fresh
      in: query
      description: Wait for the bucket to be read again. Otherwise, what is slow to read may be a minute old.
      schema: { type: boolean }

  requestBodies:
    Backfill:
      required: true
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [from]
            properties:
              from: { type: string, description: A date or a time }
              to: { type: string }
              rerun: { type: boolean, description: Completed sessions too }

  responses:
    NewJob:
      description: A new job
      content: { application/json: { schema: { $ref: "#/components/schemas/Job" } } }
    SameJob:
      description: The same is waiting or running already, so nothing more was started
      content: { application/json: { schema: { $ref: "#/components/schemas/Job" } } }
    Cancelled:
      description: Whether there was anything to stop
      content:
        application/json:
          schema: { type: object, required: [cancelled], properties: { cancelled: { type: boolean } } }
    Refusal:
      description: >-
        400 wrong input or SQL, 401 no token, 403 another host or site, 404 no such thing, 413 too large, 415 not JSON,
        429 too many jobs or queries, 500 or 503 the project or its bucket cannot be read
      content:
        application/json:
          schema: { type: object, required: [error], properties: { error: { $ref: "#/components/schemas/Error" } } }

  schemas:
    Error:
      type: object
      required: [message, hint]
      properties: { message: &text { type: string }, hint: *text }
    Kind: { enum: [pipeline, model, workflow] }
    Outcome: { enum: [success, failure, interrupted] }

    Overview:
      type: object
      required: [project, assets, as_of]
      properties:
        project: *text
        assets: { type: array, items: { $ref: "#/components/schemas/Asset" } }
        as_of: &time { type: string, format: date-time }
    Asset:
      type: object
      required: [kind, name, file, health, reason, source, inputs, tables, last_success_at, next_run, recent_runs]
      properties:
        kind: { $ref: "#/components/schemas/Kind" }
        name: *text
        file: *text
        health: { enum: [healthy, new, stale, failed] }
        reason: { type: string, description: Why it is not healthy }
        source: { type: [string, "null"], description: "Such as postgres or files; never an address" }
        inputs: { type: array, items: *text, description: The titles of the tables that a model reads }
        tables:
          type: array
          items:
            type: object
            required: [name, title, total_rows, failed]
            properties:
              name: *text
              title: *text
              total_rows: &count_or_null { type: [integer, "null"] }
              failed: &flag { type: boolean }
        last_success_at: &time_or_null { type: [string, "null"], format: date-time }
        next_run: *time_or_null
        recent_runs: { type: array, description: Newest first, items: { $ref: "#/components/schemas/PastRun" } }
    PastRun:
      type: object
      required: [status, started_at, duration_seconds, rows]
      properties:
        status: { $ref: "#/components/schemas/Outcome" }
        started_at: *time
        duration_seconds: &seconds { type: number }
        rows: *count_or_null

    Details:
      allOf:
        - $ref: "#/components/schemas/Asset"
        - type: object
          required: [status, warnings, timezone, as_of]
          properties:
            status: { $ref: "#/components/schemas/Status" }
            warnings: &texts { type: array, items: *text }
            timezone: *text
            as_of: *time
    Pipeline:
      allOf:
        - $ref: "#/components/schemas/Details"
        - type: object
          required: [runs]
          properties:
            runs: { type: array, description: Newest first, items: { $ref: "#/components/schemas/Run" } }
    Model:
      allOf:
        - $ref: "#/components/schemas/Pipeline"
        - type: object
          required: [definition]
          properties:
            definition:
              type: [object, "null"]
              description: Null if its file cannot be read
              required: [sql, incremental, partitioned_by, forces_rebuild]
              properties:
                sql: *text
                incremental: *flag
                partitioned_by: { enum: [glob, sql, table, null] }
                forces_rebuild: { type: boolean, description: "It has changed, so the next run builds the table again" }
    Workflow:
      allOf:
        - $ref: "#/components/schemas/Details"
        - type: object
          required: [sessions]
          properties:
            sessions: { type: array, description: Newest first, items: { $ref: "#/components/schemas/Session" } }
    Status:
      type: object
      description: As `tidegate status --output json` prints it
      required: [schedules, problems]
      properties:
        tables: { type: array, items: { $ref: "#/components/schemas/TableStatus" } }
        log:
          type: [object, "null"]
          required: [name, held_bytes]
          properties: { name: *text, held_bytes: *count_or_null }
        schedules:
          type: array
          items:
            type: object
            required: [kind, schedule, timezone, next_run]
            properties: { kind: *text, schedule: *text, timezone: *text, next_run: *time }
        problems: &errors { type: array, items: { $ref: "#/components/schemas/Error" } }
    TableStatus:
      type: object
      required: [name, method, bookmark, total_rows, changed_at, last_success_at, last_result, lag_bytes, notes]
      properties:
        name: *text
        method: *text
        bookmark: *text
        total_rows: *count_or_null
        changed_at: *time_or_null
        last_success_at: *time_or_null
        lag_bytes: *count_or_null
        notes: *texts
        last_result:
          type: [object, "null"]
          required: [status, rows, inserted, updated, deleted, warnings, error]
          properties:
            status: { $ref: "#/components/schemas/Outcome" }
            rows: &count { type: integer }
            inserted: *count
            updated: *count
            deleted: *count
            warnings: *texts
            error: &error_or_null { oneOf: [$ref: "#/components/schemas/Error", type: "null"] }
    Run:
      allOf:
        - $ref: "#/components/schemas/PastRun"
        - type: object
          required: [session_time, bytes_written, whole, saving, errors]
          properties:
            session_time: *time_or_null
            bytes_written: *count
            whole: { type: boolean, description: Whether it was a table's first load or reload }
            saving:
              type: [object, "null"]
              description: What the tables with a bookmark read, against the last time that each was read whole
              required: [read, full_load]
              properties: { read: { $ref: "#/components/schemas/Load" }, full_load: { $ref: "#/components/schemas/Load" } }
            errors: *errors
    Load:
      type: object
      required: [rows_read, bytes_read, duration_seconds]
      properties: { rows_read: *count, bytes_read: *count, duration_seconds: *seconds }

    Progress: { enum: [running, success, failure, interrupted, skipped] }
    Session:
      type: object
      required: [session_time, status, attempts, started_at, duration_seconds, error, skipped, steps]
      properties:
        session_time: *time
        status: { $ref: "#/components/schemas/Progress" }
        attempts: *count
        started_at: *time
        duration_seconds: *seconds
        error: *error_or_null
        skipped:
          type: [object, "null"]
          required: [reason, sessions]
          properties: { reason: *text, sessions: *count }
        steps:
          type: array
          items:
            type: object
            required: [name, status, duration_seconds, error]
            properties:
              name: *text
              status: { $ref: "#/components/schemas/Progress" }
              duration_seconds: *seconds
              error: *error_or_null
              log: { type: string, description: The end of what it printed }

    PartitionState: { enum: [done, new, modified, errored, vanished] }
    PartitionCounts:
      type: object
      required: [done, new, modified, errored, vanished]
      properties: { done: *count, new: *count, modified: *count, errored: *count, vanished: *count }
    Partitions:
      type: object
      required: [total, counts, strip, matches, partitions, warnings, as_of]
      properties:
        total: *count
        counts: { $ref: "#/components/schemas/PartitionCounts" }
        strip:
          type: array
          description: All partitions in their order, in at most 240 cells
          items:
            type: object
            required: [from, to, first, last, counts]
            properties:
              from: *count
              to: *count
              first: *text
              last: *text
              counts: { $ref: "#/components/schemas/PartitionCounts" }
        matches: *count
        partitions: { type: array, items: { $ref: "#/components/schemas/Partition" } }
        warnings: *texts
        as_of: *time
    Partition:
      type: object
      required: [key, data, label, state, rows, executed_at, duration_seconds, error, hint]
      properties:
        key: *text
        data: { type: object, additionalProperties: true }
        label: { type: string, description: "Its path, or else its fields" }
        state: { $ref: "#/components/schemas/PartitionState" }
        rows: *count
        executed_at: *time_or_null
        duration_seconds: { type: [number, "null"] }
        error: { type: [string, "null"] }
        hint: *text

    Activity:
      type: object
      required: [running, runs, jobs, warnings]
      properties:
        running: { type: array, items: *text, description: "Names of pipelines, models and workflows" }
        runs: { type: array, items: { $ref: "#/components/schemas/LiveRun" } }
        jobs: { type: array, description: Newest first, items: { $ref: "#/components/schemas/Job" } }
        warnings: *texts
    LiveRun:
      type: object
      required: [id, name, process, started_at, tables]
      properties:
        id: *text
        name: *text
        process: { type: object, required: [host, pid], properties: { host: *text, pid: *count } }
        started_at: *time
        tables:
          type: array
          description: Those under way, by their titles
          items:
            type: object
            required: [name, reading, rows, expected_rows]
            properties: { name: *text, reading: *text, rows: *count, expected_rows: *count_or_null }
    Job:
      type: object
      required: [id, name, command, flags, state, asked_at, ended_at]
      properties:
        id: *text
        name: *text
        command: { enum: [run, verify, backfill] }
        flags: *texts
        state: { enum: [queued, running, success, failure, problem, cancelled], description: problem is exit status 3 }
        asked_at: *time
        ended_at: *time_or_null
    JobDetails:
      allOf:
        - $ref: "#/components/schemas/Job"
        - type: object
          required: [log, result]
          properties:
            log: { type: string, description: The end of its standard error }
            result:
              type: [object, "null"]
              description: What the command printed with `--output json`, if that was at most 1 MiB
              properties:
                pipelines:
                  type: array
                  items:
                    type: object
                    properties:
                      tables:
                        type: array
                        description: Verdicts, if the command is verify
                        items: { anyOf: [$ref: "#/components/schemas/Verdict", type: object] }
    Verdict:
      type: object
      required: [name, status, source_rows, lake_rows, missing, extra, different, notes, error]
      properties:
        name: *text
        status: { enum: [equal, different, repaired, failure] }
        source_rows: *count
        lake_rows: *count
        missing: *count
        extra: *count
        different: *count
        notes: *texts
        error: *error_or_null

    Tables:
      type: object
      required: [tables, as_of]
      properties:
        tables:
          type: array
          items:
            type: object
            required: [title, name, kind, owner, total_rows]
            properties:
              title: *text
              name: *text
              kind: { $ref: "#/components/schemas/Kind" }
              owner: *text
              total_rows: *count_or_null
        as_of: *time
    Columns:
      type: object
      required: [title, sql_name, columns]
      properties:
        title: *text
        sql_name: { type: string, description: Quoted for SQL }
        columns:
          type: array
          items: { type: object, required: [name, type, key], properties: { name: *text, type: *text, key: *flag } }
    Rows:
      type: object
      required: [columns, rows, row_count, truncated, warnings, duration_seconds]
      properties:
        columns:
          type: array
          items: { type: object, required: [name, numeric], properties: { name: *text, numeric: *flag } }
        rows:
          type: array
          description: Every value is text or null, so that no digit is lost
          items: { type: array, items: { type: [string, "null"] } }
        row_count: *count
        truncated: *flag
        warnings: *texts
        duration_seconds: *seconds
