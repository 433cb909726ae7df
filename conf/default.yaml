# Every setting, with its default. The other configs hold only their differences from this file.
# `--set ubm.components=32` overrides one. docs/configuration.md says how they were chosen.

seed: 0  # of augmentation, EM's starts, and enrolment under Parthasarathy et al.'s protocol
systems: [gmm_ubm, cosine, lda_wccn, eap, src, plda, aasr, mixture_plda, aasr_plda, final]  # to score
asnorm: []  # back ends among those, to score also as <system>_asnorm
# The vectors to use beside any embeddings; [] for those alone.
streams: [ivector, wideband, narrowband, envelope, moments, acoustics]
train_data: null  # one corpus or several to train on, in place of the corpus's own training part
embeddings: null  # an ark or scp of vectors from another program, keyed by utterance
encoder: null  # an ONNX file, OWNER/NAME[/FILE] on the hub, or campplus; see docs/encoders.md
# For several of either, name their streams: `encoder: {campplus: a.onnx, resnet: b.onnx}`.
plugins: null  # a Python file, or a list of them, with streams and back ends of your own
custom: {}  # their settings, as custom.NAME.KEY

protocol:
  require_speech: false  # true skips enrolment and test audio in which the VAD finds no speech
  name: disjoint  # or parthasarathy, which trains on the tested speakers and uses the keys below
  speaker_seconds: 300  # speakers with no more speech than this are left out
  enrolment_seconds: 150  # of each speaker's speech; the rest is test
  segment_seconds: 0  # split and merge utterances to this length; 0 leaves them whole
  rerun_seconds: 0  # also run on segments of this length, for Fig. 5; 0 does not

enrolment:
  emotion: neutral  # with another, the evaluated speakers' speech is split anew
  matrix: true  # also enrol in every emotion, for the report's matrix of emotions alone
  every_speaker: false  # true tests the corpus's training speakers too; needs train_data or --model

features:
  sample_rate: 16000  # all audio is resampled to this
  frame_ms: 40  # long enough to resolve the harmonics of a low voice
  shift_ms: 20  # between frames
  fft_size: 1024  # at least the frame's samples
  filters: 100  # triangular, on the mel scale
  mel_corner_hz: 1400  # the scale is linear below and logarithmic above; the usual mel has 700
  low_hz: 500  # where the filters start; what lies below changes most with pitch and effort
  high_hz: 7000  # where they end; above, codecs and resamplers differ
  cepstra: 100  # the first is the log energy
  deltas: 1  # 0, 1 or 2 orders
  delta_cepstra: 20  # how many of the cepstra get deltas
  vad: neural  # cuts out what is not speech, before every stream; energy only drops quiet frames
  shortest_cut_s: 0  # the neural VAD leaves in a stretch of non-speech that is shorter
  speech_range_db: 60  # frames further than this below the loud ones are dropped
  speech_margin_ms: 200  # frames this close to speech are kept with it
  min_speech_s: 0.2  # a recording with less is skipped or refused
  normalise_level: true  # take energy relative to the loud frames, so that gain has no effect
  normalise_mean: false  # cepstral mean normalisation (CMN)

augment:
  speeds: [0.84, 0.92, 1.08, 1.16]  # a training speaker at each speed is a pseudo-speaker
  room: 1  # augmentations at each speed through a random channel; 0 also ends shared_channels
  narrowband_share: 0.35  # of the channels, with a band limit or a codec; the rest are noisy or clip
  shared_channels: 240  # that each carry several speakers, for calibration
  denoise: 1  # augmentations at each speed with the background turned down
  pitch: 0.4  # augmentations at each speed with the pitch alone moved; a fraction is a probability
  tilt_db: 7  # the size of a broad random curve over every augmentation's spectrum
  max_copies: 20000  # beside the shared channels; past this, each augmentation is made by lot
  noises: null  # a folder of recorded noises, for the channels to use beside synthetic ones
  rooms: null  # the same for room impulse responses

finetune:  # the encoder; see docs/finetuning.md
  steps: 0  # 0 leaves it as it is
  learning_rate: 0.00015  # Adam's, at the top of its one cycle
  batch: 32  # crops
  crop_s: 1.6
  frozen_share: 0  # of the weight tensors, from the input on, which are not trained
  scale: 20  # of the additive-margin softmax
  margin: 0.15
  speeds: [0.88, 1.13]  # a speaker at each speed is another class
  pitch_share: 0.5  # of the crops that are not aroused already, whose pitch is multiplied
  pitch_factors: [0.9, 1.9]  # the least and the most
  channel_share: 0.3  # of the crops, which go through a random channel
  distil_share: 0.25  # of a batch, which is drawn to the original encoder's embeddings
  distil_weight: 6
  held_out_share: 0.25  # of the speakers, who choose the weights and then calibrate `final`
  checks: 4  # on those speakers, evenly spaced
  patience: 3  # checks in a row with no gain end the training

ubm:
  components: 64  # Gaussians
  iterations: 8  # of EM at full size
  max_frames: 500000  # random utterances that hold about this many
  speech: all  # or neutral
  residual: full  # the covariances that whiten the statistics: full or diagonal

extractor:
  rank: 200  # of the T-matrix: the length of an i-vector
  supervectors: map  # whose SVD starts T: map is F / (N + 1), and normalised is F / sqrt(N + 1)
  svd_passes: 3  # over the statistics; each is far cheaper than an iteration
  iterations: 2  # of EM, after that start
  covariance_stride: 8  # EM takes one posterior covariance for this many utterances; 1 is exact EM
  max_utterances: 10000  # a random sample trains the T-matrix; null takes all

alignment:  # the small UBM of the next two streams, on cepstra after CMN
  components: 16
  low_hz: 500
  high_hz: 3500  # so that a telephone changes nothing
  floor_db: 35  # what lies further below the loud frames has no say
  cepstra: 12
  delta_cepstra: 12

wideband: {low_hz: 500, high_hz: 7000, floor_db: 50, cepstra: 80, delta_cepstra: 20, rank: 200}
narrowband: {low_hz: 500, high_hz: 3400, floor_db: 40, cepstra: 60, delta_cepstra: 12, rank: 150}

envelope:
  cepstra: 30  # `final` also scores i-vectors of this many, after the energy; 0 does not

moments:
  cepstra: 20  # `final` also scores the mean and covariance of this many; 0 does not

backend:
  lda_dimensions: 200  # at most; never more than the training speakers minus one
  eap_dimensions: 10  # emotion directions that `eap` removes
  between_shrinkage: 0.3  # of PLDA's between-speaker covariance, toward a multiple of the identity
  within_shrinkage: 0.6  # the same for within speakers; raised when data is scarce
  emotion_pooling: 0.8  # share of each emotion's covariance that is common to all
  enrolment_count: 3  # an enrolment mean counts as this many independent recordings

gmm_ubm:
  relevance: 16  # of MAP adaptation
  top: 5  # Gaussians scored for each frame

src:
  background: 100  # training speakers in the dictionary, at most
  penalty: 0.1  # of the lasso, on vectors of unit length

aasr:
  dictionary: learned  # or exemplar, which takes the aligned pairs themselves as atoms
  atoms: 512  # for each emotion, at most
  penalty: 0.1  # γ of Eq. 7, for i-vectors of unit length
  iterations: 50  # of dictionary learning
  error_bound: 0.1  # ε of Eq. 5, as a share of the vector's squared length

aasr_plda:
  atoms: 1000  # training speakers in the dictionary, at most
  penalty: 0.15  # of the lasso, on vectors of unit length
  weight: 0.5  # how far a predicted shift is trusted

cohort:  # of AS-norm
  data: null  # corpora in place of the training speakers; with `asnorm: []`, for every back end
  top: 300  # a side's best scores against the speakers' means, whose mean and deviation it takes

final:
  # A back end on every stream, or as GROUP.BACK_END on one stream, the `trained` or the `pretrained`.
  subsystems: [trained.mixture_plda, pretrained.emotion_cosine]
  folds: 4  # of training speakers, for out-of-fold calibration trials
  shared_share: 0.25  # of those trials' weight, for both sides in one channel; more is more cautious
  mismatch_share: 0.1  # the same for two sides in different channels
  channel_dimensions: 0.5  # the share of a stream's dimensions in its channel subspace
  pretrained_channel_dimensions: 0.1  # the same for embeddings, which channels move less
  fusion_penalty: 0.5  # draws the subsystems' weights together; divided by the number of speakers
  quality_penalty: 0.001  # draws the calibration's other weights toward zero
  least_emotion_probability: 0.5  # below it, a test's emotion is `unknown`

decision:  # for minDCF, and the threshold of the packed model
  target_prior: 0.05  # of a target trial
  miss_cost: 1  # of rejecting a target trial
  false_alarm_cost: 1  # of accepting a nontarget trial

report:
  bootstrap: 1000  # draws of the speakers behind each interval
  columns: null  # the measures of the main table, such as eer,min_dcf; null is all
  digits: null  # decimals in the tables; null suits each measure
  names: []  # to show systems by, as in "[final=Ours, plda=i-vector PLDA]"
  baseline: null  # the system that the others are compared with
