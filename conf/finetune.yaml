# conf/pretrained.yaml, with the encoder fine-tuned on the training corpora first. It installs PyTorch.
encoder: campplus
streams: []
systems: [plain_cosine, final]
finetune: {steps: 600}
report: {baseline: original_plain_cosine}  # the encoder before; `embedding_plain_cosine` is after
