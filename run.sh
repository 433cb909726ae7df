#!/usr/bin/env bash
# Speaker verification on emotional speech, from audio to a report and a packed model.
# `./run.sh --help` lists the options, and docs/stages.md says what each stage leaves.
#
# `stage N SCRIPT INPUT... OUTPUT` runs a script unless its output is current: made by this script,
# from these inputs, and with the same values of the settings that it read.

# shellcheck disable=SC2154  # start_run.sh sets the variables from the options and the config
set -eo pipefail # but not -u, under which bash 3 takes an empty list for an unset one
# shellcheck source=utils/start_run.sh
. "$(dirname "${BASH_SOURCE[0]}")/utils/start_run.sh"

# The corpus, its data folders, and this experiment's train, enroll, test and trials.
if [ "$downloads" ]; then
  stage 0 --keep "local/prepare_$corpus.py" --obtain "$corpus_dir"
fi
if [ ! "$keep_data" ]; then
  stage 1 --prepare "local/prepare_$corpus.py" "${corpus_options[@]}" "$corpus_dir" "$data"
fi
if [ "$folds" ]; then
  stage 1 steps/make_folds.py "$folds" "$data" "$exp/folds"
  run_folds "$exp/folds"
  exit
elif [ "$model" ]; then
  stage 1 steps/split_for_model.py "$model" "$data" "$exp/data"
else
  stage 1 steps/split_data.py "$data" "$exp/data"
fi

# The VAD, and MFCCs of the frames that it keeps. The training set is augmented.
stage 2 steps/make_features.py "${augmentations[@]}" "$exp"/{data,feats}

if uses ubm; then
  stage 3 steps/train_ubm.py "$exp"/{data,feats} "$exp/ubm"
  systems+=("$exp/ubm")
fi

# Each stream gives every utterance one vector, in a folder of its own.
for i in "${!streams[@]}"; do
  name=${stream_names[i]} source=${stream_sources[i]} out=${streams[i]}
  case ${stream_kinds[i]} in
    ivector)
      stage 4 steps/accumulate_stats.py "$exp/feats" "$exp/ubm" "$exp/extractor"
      stage 4 steps/train_extractor.py "$exp/extractor" "$exp/extractor"
      stage 5 steps/extract_ivectors.py "$exp/ubm" "$exp/extractor" "$out"
      ;;
    moments) stage 5 steps/extract_moments.py "$exp/feats" "$exp/ubm" "$out" ;;
    encoder) stage 5 steps/extract_embeddings.py "$name" "$source" "$exp"/{data,feats} "$out" ;;
    finetuned)
      stage 4 steps/finetune_encoder.py "$source" "$exp"/{data,feats} "$exp/finetune"
      stage 5 steps/extract_embeddings.py "$name" "$exp/finetune/encoder.onnx" "$exp"/{data,feats} "$out"
      curve=("$exp/finetune")
      ;;
    imported) stage 5 steps/import_vectors.py "$name" "$source" "$exp"/{data,feats} "$out" ;;
    --model) stage 5 steps/extract_with_model.py "$source" "$exp"/{data,feats} "$out" ;;
    *) stage 5 steps/extract_stream.py "$name" "$exp"/{data,feats} "$out" ;;
  esac
done
discard_augmented "$exp"/{feats,extractor}

# Back ends, each on one stream.
if uses backend; then
  stage 6 steps/train_backends.py "$exp"/{data,feats} "${streams[@]}" "$exp/backend"
  systems+=("$exp/backend")
fi
if uses dictionaries; then
  stage 7 steps/train_dictionaries.py "$exp"/{data,feats} "${streams[@]}" "$exp/dictionaries"
  systems+=("$exp/dictionaries")
fi

# `final` fuses the streams' scores and calibrates them, on held-out trials.
if uses calibration; then
  stage 7 steps/calibrate.py "$exp"/{data,feats} "${streams[@]}" "$exp/calibration"
  systems+=("$exp/calibration")
fi

# Scores of every trial by every system, and AS-norm of the back ends that ask for it.
stage 8 steps/score.py "$exp"/{data,feats} "${streams[@]}" "${systems[@]}" "$exp/scores"
if [ "$normalises" ]; then
  stage 8 steps/normalise_scores.py "$exp"/{data,feats} "${streams[@]}" "${systems[@]}" \
    "$exp/scores" "$exp/scores"
fi

# The report. Parthasarathy et al.'s Fig. 5 also needs scores of segments of one length.
if [ "$rerun_seconds" ]; then
  rerun_on_segments "$rerun_seconds" "$exp/fixed_length"
fi
stage 9 --also "$exp/results.json" steps/evaluate.py "$exp"/{data,feats,scores} \
  "${streams[0]:-$exp/feats}" "${curve[@]}" "${rerun[@]}" "$exp/report"

# The packed model, for the emosv command and the Python API.
if [ ! "$model" ]; then
  stage 10 --keep steps/pack_model.py "$exp/data" "${streams[@]}" "${systems[@]}" "$exp/model"
fi
show_results
