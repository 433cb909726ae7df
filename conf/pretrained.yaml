# The default system fused with 3D-Speaker's CAM++ (Apache 2.0; 28 MB), for use on real people.
# The recipe fetches a pinned revision from the Hugging Face hub, and checks its digest.
encoder: campplus
systems: [plain_cosine, plda, final]  # `embedding_plain_cosine` is the encoder alone
