# docker build -t confide:cpu .
# docker build -t confide:gpu --build-arg EXTRA=gpu --build-arg ENGINE=vllm .
FROM python:3.11-slim
ARG EXTRA=cpu
ARG ENGINE=cpu

# vLLM compiles kernels as it starts, and KubeRay's probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends g++ wget && rm -rf /var/lib/apt/lists/*
COPY . /opt/confide
RUN pip install --no-cache-dir --constraint /opt/confide/constraints.txt "/opt/confide[$EXTRA]"

RUN useradd --create-home confide
USER confide
WORKDIR /home/confide
# Without this file, Ray asks the clouds' metadata addresses.
RUN echo '{}' > ray_bootstrap_config.yaml
RUN confide bundle build --engine "$ENGINE"

ENV HF_HUB_OFFLINE=1 \
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled \
    RAY_AUTH_MODE=token \
    RAY_SERVE_THROUGHPUT_OPTIMIZED=1 RAY_SERVE_ENABLE_DIRECT_INGRESS=0 RAY_SERVE_ENABLE_HA_PROXY=0 \
    RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH=67108864
EXPOSE 8000
STOPSIGNAL SIGINT
CMD ["sh", "-c", ": ${CONFIDE_API_KEY:?} && ray get-auth-token --generate > /dev/null && exec serve run /opt/confide/cluster/serve.yaml"]
