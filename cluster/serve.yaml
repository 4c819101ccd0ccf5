# For `serve run` and `serve deploy`. The args are the settings of docs/serving.md.
# Every node needs CONFIDE_API_KEY, or the API refuses to start.
http_options: {host: 0.0.0.0, port: 8000}
logging_config: {enable_access_log: false}
applications:
  - name: graph
    route_prefix: null
    import_path: deployments.graph:build_graph
    args: &settings
      host: 0.0.0.0
      port: 8000
      deployments:
        generator: {max_replicas: 4}
        encoder: {max_replicas: 4}
        guard: {max_replicas: 4}
  - name: api
    route_prefix: /
    import_path: deployments.graph:build_api
    args: *settings
  - name: ui
    route_prefix: /ui
    import_path: deployments.graph:build_ui
    args: *settings
