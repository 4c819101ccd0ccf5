# A CPU head and autoscaling GPU workers on AWS. From a checkout: ray up ray_cluster.yaml
# docs/cluster.md has the steps before and after.
cluster_name: confide
max_workers: 12
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: true

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 8}
    node_config:
      InstanceType: m6i.2xlarge
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3}
  # Give the GPU groups an ImageId whose NVIDIA driver runs CUDA 13.
  serving_gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 4, GPU: 1}
    labels: {confide/gpu: "true"}
    node_config:
      InstanceType: g6.xlarge
      # The role that `ray up` makes for the head. It reaches S3, which is the shared storage.
      IamInstanceProfile: &role {Name: ray-autoscaler-v1}
      BlockDeviceMappings: *disk
  training_gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    labels: {confide/gpu: "true"}
    node_config:
      InstanceType: g5.2xlarge
      IamInstanceProfile: *role
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot} # a trial resumes from its checkpoint

file_mounts:
  ~/confide: .
  ~/.ray/auth_token: ~/.ray/auth_token
rsync_exclude: ["**/.git", "**/.git/**", "**/.venv*", "**/.venv*/**"]
rsync_filter: [.gitignore]

setup_commands:
  - python3 -m pip install --user uv && python3 -m uv python install 3.11
  # The head gets the gpu extra too: its commands ask for a GPU only if they find vLLM.
  - cd ~/confide && make install EXTRA=gpu PYTHON="$(python3 -m uv python find 3.11)" && .venv/bin/pip install boto3
  # Put your own bucket here.
  - grep -q node.env ~/.bashrc || echo '. ~/confide/cluster/node.env; export PATH=~/confide/.venv/bin:$PATH CONFIDE_STORAGE=s3://your-bucket/confide' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
