"""Switches off the reports and address probes that the libraries send by default."""

import os

# Read when each library is imported. A value that the operator has set is kept.
QUIET = {
    "DO_NOT_TRACK": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "VLLM_NO_USAGE_STATS": "1",
    # vLLM would find its address by aiming a socket at a public resolver. An engine never spans nodes here.
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_LOOPBACK_IP": "127.0.0.1",
}


def silence_libraries() -> None:
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
