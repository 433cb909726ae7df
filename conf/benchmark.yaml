# The work of Kaldi's i-vector recipe at Chen and Yang's sizes, for benchmarks/kaldi.py.
systems: [plda]
streams: [ivector]
enrolment: {matrix: false}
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
ubm: {components: 512, iterations: 4, residual: diagonal}
extractor:  # fits held-out speech better than five exact iterations do: benchmarks/extractor.py
  rank: 300
  supervectors: map
  svd_passes: 3
  iterations: 2
  covariance_stride: 8
  max_utterances: null
backend: {within_shrinkage: 0.05}
