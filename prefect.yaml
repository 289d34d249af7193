# Deployments for teams that run their own Prefect workers: `prefect deploy --all`.
# Set `project` to this folder as the worker sees it, rename the deployments if several projects
# share a server, and create the work pool first:
#   prefect work-pool create liftgate --type process
name: liftgate

pull: []

deployments:
  - name: retrain
    entrypoint: liftgate.flows.pipeline.retrain
    parameters: &parameters
      project: "{{ $PWD }}"
      push: true
    work_pool: &pool
      name: liftgate
    concurrency_limit: &one_at_a_time
      limit: 1
      collision_strategy: CANCEL_NEW
    schedules:
      - cron: "0 3 * * 1"

  - name: monitor
    entrypoint: liftgate.flows.monitor.monitor_new_batches
    parameters: *parameters
    work_pool: *pool
    concurrency_limit: *one_at_a_time
    schedules:
      - cron: "0 * * * *"
