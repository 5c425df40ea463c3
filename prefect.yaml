# The flows of `ingest serve`, for a work pool of your own Prefect server: see docs/prefect.md.
# Settings come from the worker's INGEST_* variables. Put no password here: Prefect stores this.
name: ct-ingest

definitions:
  pool: &pool
    name: ct-ingest

deployments:
  - name: one-log
    entrypoint: flows.deployments.one_log
    work_pool: *pool
  - name: all-logs
    entrypoint: flows.deployments.all_logs
    work_pool: *pool
  - name: pick-up
    entrypoint: flows.deployments.pick_up
    work_pool: *pool
    schedules:
      - cron: "0 3 * * *"
        active: false # switch it on here or in the UI
  - name: follow
    entrypoint: flows.deployments.follow
    work_pool: *pool
  - name: fetch
    entrypoint: flows.deployments.fetch
    work_pool: *pool
  - name: prune
    entrypoint: flows.deployments.prune
    work_pool: *pool
  - name: verify
    entrypoint: flows.deployments.verify
    work_pool: *pool
  - name: scrub
    entrypoint: flows.deployments.scrub
    work_pool: *pool
  - name: bench-io
    entrypoint: flows.deployments.bench_io
    work_pool: *pool
  - name: bench-ingest
    entrypoint: flows.deployments.bench_ingest
    work_pool: *pool
