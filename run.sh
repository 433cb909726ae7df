#!/usr/bin/env bash
# Speaker verification on emotional speech, from audio to a report and a packed model.
# `./run.sh --help` lists the options, and docs/stages.md says what each stage leaves.
# shellcheck disable=SC2154  # utils/parse_options.py sets the variables
set -eo pipefail # but not -u, under which bash 3 takes an empty list for an unset one
trap 'exit 130' INT

recipe=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
. "$recipe/path.sh"
. "$recipe/cmd.sh"
python() { "$EMOSV_PYTHON" "$@"; }

for word in "$@"; do
  case $word in -h | --help) exec "$EMOSV_PYTHON" "$recipe/utils/parse_options.py" --help ;; esac
done
options=$(python "$recipe/utils/parse_options.py" --cmd "$train_cmd" "$@")
eval "$options"
export EMOSV_PLAN
cd "$recipe"
for extra in "${extras[@]}"; do emosv_install "$extra"; done

streams=() systems=() scored=()

# Locks, which the first stage takes: on what experiments share, and on this experiment.
exec 7>>"$corpus_lock" 8>>"$data_lock" 9>>"$exp_lock"

# stage N SCRIPT INPUT... OUTPUT runs a script, unless its output is current: made by this script,
# from these inputs, and with the same values of the settings that it read. With --keep
# it deletes no earlier output, and utils/run_stage.py --help has the other options.
stage() { [ "$1" -gt "$last" ] || python utils/run_stage.py --number "$@"; }

# uses NAME succeeds if the config asks for that stream, or for a system which that stage trains.
uses() { [[ " $in_use " == *" $1 "* ]]; }

# add_stream NAME sets $stream to the folder of a stream's vectors.
add_stream() {
  if [ "$1" = embedding ]; then stream=$exp/embeddings; else stream=$exp/streams/$1; fi
  streams+=("$stream")
}

# again TITLE OPTION... runs this recipe through its scores, as a part of this run.
again() {
  [ "$last" -ge 1 ] || return 0
  echo "$1:"
  bash run.sh "${again_options[@]}" "${@:2}" | sed "s/^/  /"
}

show_results() {
  [ "$last" -ge 9 ] && [ "${first:-0}" -le 9 ] || return 0
  printf '\nThe report is %s\n\n' "$exp/report/index.html"
  cat "$exp/report/table.txt"
}

# The corpus, its data folders, and this experiment's own train, enroll, test and trials.
if [ "$downloads" ]; then
  stage 0 --keep "local/prepare_$corpus.py" --obtain "$corpus_dir"
fi
if [ ! "$keep_data" ]; then
  stage 1 --prepare "local/prepare_$corpus.py" "${corpus_options[@]}" "$corpus_dir" "$data"
fi
if [ "$folds" ]; then
  stage 1 steps/make_folds.py "$folds" "$data" "$exp/folds"
elif [ "$model" ]; then
  stage 1 steps/split_for_model.py "$model" "$data" "$exp/data"
else
  stage 1 steps/split_data.py "$data" "$exp/data"
fi
exec 7>&- 8>&-

# With --folds, each fold is an experiment of its own, and one report pools them.
if [ "$folds" ]; then
  for k in $(seq "$folds"); do
    again "fold $k of $folds" --data "$exp/folds/$k" --exp "$exp/fold$k"
    scored+=("$exp/fold$k"/{data,feats,scores})
  done
  stage 9 --also "$exp/results.json" steps/pool_folds.py "${scored[@]}" "$exp/report"
  show_results
  exit
fi

# MFCCs of the speech frames. The training set gets the augmentations that some stream reads.
stage 2 steps/make_features.py "${augmentations[@]}" "$exp/data" "$exp/feats"

# The streams: a vector of each kind for each utterance.
if [ "$model" ]; then
  stage 5 steps/extract_with_model.py "$model" "$exp/data" "$exp/feats" "$exp/from_model"
  streams+=("$exp/from_model")
fi
if uses ivector || uses moments || uses ubm; then
  stage 3 steps/train_ubm.py "$exp/data" "$exp/feats" "$exp/ubm"
  systems+=("$exp/ubm")
fi
if uses ivector; then
  stage 4 steps/accumulate_stats.py "$exp/feats" "$exp/ubm" "$exp/extractor"
  stage 4 steps/train_extractor.py "$exp/extractor" "$exp/extractor"
  stage 5 steps/extract_ivectors.py "$exp/ubm" "$exp/extractor" "$exp/ivectors"
  streams+=("$exp/ivectors")
fi
for name in wideband narrowband acoustics "${own_streams[@]}"; do
  uses "$name" || continue
  add_stream "$name"
  stage 5 steps/extract_stream.py "$name" "$exp/data" "$exp/feats" "$stream"
done
if uses envelope; then
  stage 5 steps/extract_stream.py envelope "$exp/data" "$exp/feats" "$exp/envelopes"
  streams+=("$exp/envelopes")
fi
if uses moments; then
  stage 5 steps/extract_moments.py "$exp/feats" "$exp/ubm" "$exp/moments"
  streams+=("$exp/moments")
fi
for i in "${!encoders[@]}"; do
  add_stream "${encoder_names[i]}"
  stage 5 steps/extract_embeddings.py "${encoder_names[i]}" "${encoders[i]}" \
    "$exp/data" "$exp/feats" "$stream"
done
for i in "${!imports[@]}"; do
  add_stream "${import_names[i]}"
  stage 5 steps/import_vectors.py "${import_names[i]}" "${imports[i]}" \
    "$exp/data" "$exp/feats" "$stream"
done
if [ "$last" -ge 6 ] && [ ! "$keep_augmented" ]; then
  python utils/discard_augmented.py "$exp/feats" "$exp/extractor"
fi

# Back ends on single streams; then `final`, which normalises, fuses and calibrates them all.
if uses backend; then
  stage 6 steps/train_backends.py "$exp/data" "$exp/feats" "${streams[@]}" "$exp/backend"
  systems+=("$exp/backend")
fi
if uses dictionaries; then
  stage 7 steps/train_dictionaries.py "$exp/data" "$exp/feats" "${streams[@]}" "$exp/dictionaries"
  systems+=("$exp/dictionaries")
fi
if uses calibration; then
  stage 7 steps/calibrate.py "$exp/data" "$exp/feats" "${streams[@]}" "$exp/calibration"
  systems+=("$exp/calibration")
fi

stage 8 steps/score.py "$exp/data" "$exp/feats" "${streams[@]}" "${systems[@]}" "$exp/scores"
if [ "$normalises" ]; then
  stage 8 steps/normalise_scores.py "$exp/data" "$exp/feats" "${streams[@]}" "${systems[@]}" \
    "$exp/scores" "$exp/scores"
fi

# Parthasarathy et al.'s Fig. 5 needs the same stages again, on segments of one length.
if [ "$rerun_seconds" ]; then
  again "on segments of $rerun_seconds s" --data "$data" --exp "$exp/fixed_length" \
    --set "protocol.segment_seconds=$rerun_seconds" --set protocol.rerun_seconds=0 \
    --set embeddings=null
  scored=("$exp"/fixed_length/{data,feats,scores})
fi

stage 9 --also "$exp/results.json" steps/evaluate.py "$exp"/{data,feats,scores} \
  "${streams[0]:-$exp/feats}" "${scored[@]}" "$exp/report"
if [ ! "$model" ]; then
  stage 10 --keep steps/pack_model.py "$exp/data" "${streams[@]}" "${systems[@]}" "$exp/model"
fi
show_results
