"""What `confide train` can train. Names only, so that listing them imports no torch."""

# Each module has a TrainConfig, PRESETS and a train_bundle.
PARTS = {
    "encoder": "confide.models.encoder.train",
    "generator": "confide.models.retnref.train",
    "guard": "confide.models.guard.train",
    "empathy": "confide.models.empathy.train",
}
RESEARCH_MODELS = {
    "moel": "confide.models.moel.model:Moel",
    "trs": "confide.models.baselines.transformer:Trs",
    "multi-trs": "confide.models.baselines.transformer:MultiTrs",
    "transformer": "confide.models.baselines.transformer:Transformer",
    "retrieval": "confide.models.baselines.retrieval:Retrieval",
    "kgcvae": "confide.models.kgcvae.model:KgCvae",
    "cvae": "confide.models.kgcvae.model:Cvae",
    "encoder-decoder": "confide.models.kgcvae.encoder_decoder:EncoderDecoder",
    "emp-rft": "confide.models.emp_rft.model:EmpRft",
}
