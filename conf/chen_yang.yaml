# Chen and Yang, section 5.1. docs/papers.md says what the paper leaves open, and our choices.
systems: [gmm_ubm, cosine, lda_wccn, eap, src, plda, aasr]
streams: [ivector]
features:
  frame_ms: 32
  shift_ms: 16
  fft_size: 512
  filters: 26
  mel_corner_hz: 700
  low_hz: 20
  high_hz: 7600
  cepstra: 13
  vad: energy
  speech_margin_ms: 1000
  normalise_level: false
augment: {speeds: [], room: 0, denoise: 0, pitch: 0}
ubm: {components: 512, residual: diagonal}
extractor:  # exact EM
  rank: 300
  supervectors: normalised
  svd_passes: 2
  iterations: 5
  covariance_stride: 1
  max_utterances: null
backend: {within_shrinkage: 0.05}
corpora:
  masc:
    ubm: {speech: neutral}  # as published; other corpora have too little neutral speech
