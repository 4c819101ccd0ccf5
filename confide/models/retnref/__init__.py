"""The retrieve-and-refine generator: a LoRA adapter over a causal language model."""
