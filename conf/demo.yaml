# Small models for the synthetic demo corpus, so that it runs in under a minute.
features: {cepstra: 40}
augment: {speeds: [0.92, 1.08], denoise: 0}
ubm: {components: 16, max_frames: 150000}
extractor: {rank: 80}
aasr: {atoms: 128}
