"""kgCVAE and its two baselines (Zhao et al., 2017)."""
