# 3D-Speaker's CAM++ (Apache 2.0; 28 MB), calibrated on the corpus, for use on real people.
# The recipe fetches a pinned revision from the Hugging Face hub, and checks its digest.
encoder: campplus
streams: []  # Beside it, the recipe's own do not help on other corpora: docs/configuration.md.
systems: [plain_cosine, plda, final]  # `embedding_plain_cosine` is the encoder alone
