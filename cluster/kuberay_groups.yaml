# What rayservice.yaml can scale up to, in the form of ray_cluster.yaml. A test holds them together.
head_node_type: head
available_node_types:
  head: {resources: {CPU: 4}}
  cpu: {resources: {CPU: 4}, max_workers: 4}
  gpu: {resources: {CPU: 4, GPU: 1}, max_workers: 2}
