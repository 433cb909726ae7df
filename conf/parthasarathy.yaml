# Parthasarathy et al., sections 4 to 6. Training hears the tested speakers, as in the paper.
systems: [plda]
protocol: {name: parthasarathy, rerun_seconds: 5}
streams: [ivector]
enrolment: {matrix: false}
features:
  frame_ms: 25
  shift_ms: 10
  fft_size: 512
  filters: 26
  mel_corner_hz: 700
  low_hz: 20
  high_hz: 7600
  cepstra: 13
  deltas: 2
  vad: energy
  speech_margin_ms: 100
  normalise_level: false
augment: {speeds: [], room: 0, denoise: 0, pitch: 0}
ubm: {components: 256, residual: diagonal}
extractor:  # exact EM
  rank: 200
  supervectors: normalised
  svd_passes: 2
  iterations: 5
  covariance_stride: 1
  max_utterances: null
backend: {within_shrinkage: 0.05}
corpora:
  cremad:  # an actor has 173 to 261 s
    protocol: {speaker_seconds: 150, enrolment_seconds: 50}
  demo:
    protocol: {speaker_seconds: 60, enrolment_seconds: 25}
