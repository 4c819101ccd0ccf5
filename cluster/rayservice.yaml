# For KubeRay. docs/cluster.md says how to build the image and make the secret.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: confide
spec:
  # The same as serve.yaml; a test holds them together.
  serveConfigV2: |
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
  rayClusterConfig:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-head
              image: confide:gpu
              envFrom: &key
                - secretRef: {name: confide}
              env: &groups
                - {name: CONFIDE_NODE_GROUPS, value: /opt/confide/cluster/kuberay_groups.yaml}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
              resources:
                limits: {cpu: 4, memory: 8Gi}
    workerGroupSpecs:
      - groupName: cpu
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: confide:gpu
                envFrom: *key
                env: *groups
                resources:
                  limits: {cpu: 4, memory: 8Gi}
      - groupName: gpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 2
        labels: {confide/gpu: "true"}
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: confide:gpu
                envFrom: *key
                env: *groups
                resources:
                  limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}
