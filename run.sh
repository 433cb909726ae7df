#!/usr/bin/env bash
# Speaker recognition on emotional speech, from audio to a report and a packed model.
# `./run.sh --help` lists the options, and docs/stages.md says what each stage leaves.
# shellcheck disable=SC2154  # utils/parse_options.py sets the variables
set -euo pipefail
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
for extra in $extras; do emosv_install "$extra"; done

# Locks, which the first stage takes: on what experiments share, and on this experiment.
exec 7>>"$corpus_lock" 8>>"$data_lock" 9>>"$exp/.lock"

# Succeeds if the named stage must run. It first stamps the one that ran before.
running=
stage() {
  local status=0
  python utils/next_stage.py "$running" "$1" || status=$?
  case $status in
    0) running=$1 ;;
    3) running= && return 1 ;;
    *) exit "$status" ;;
  esac
}

jobs=(--cmd "$cmd" ${nj:+--nj "$nj"})
step() { python "$1" --config "$exp/config.yaml" "${jobs[@]}" "${@:2}"; }

# 0, 1: the corpus, its data folders, and this experiment's own split of them.
if stage corpus; then
  python "local/prepare_$corpus.py" --obtain "$corpus_dir"
fi
if stage data; then
  python "local/prepare_$corpus.py" "$corpus_dir" "$data"
fi
if stage split; then
  step steps/split_data.py "$data" "$exp/data"
fi
exec 7>&- 8>&-

# 2: MFCCs of the speech frames, with augmented copies of the training set.
if stage feats; then
  step steps/make_features.py "$exp/data" "$exp/feats"
fi

# 3 to 5: vectors for each utterance.
if stage ubm; then
  step steps/train_ubm.py "$exp/data" "$exp/feats" "$exp/ubm"
fi
if stage stats; then
  step steps/accumulate_stats.py "$exp/feats" "$exp/ubm" "$exp/extractor"
fi
if stage extractor; then
  step steps/train_extractor.py "$exp/extractor" "$exp/extractor"
fi
if stage ivectors; then
  step steps/extract_ivectors.py "$exp/extractor" "$exp/ivectors"
fi
if stage envelopes; then
  step steps/extract_envelopes.py "$exp/feats" "$exp/envelopes"
fi
if stage moments; then
  step steps/extract_moments.py "$exp/feats" "$exp/ubm" "$exp/moments"
fi
if stage embeddings; then
  step steps/extract_embeddings.py "$exp/data" "$exp/feats" "$exp/embeddings"
fi

# 6, 7: the systems on those vectors.
if stage backend; then
  step steps/train_backends.py "$exp" "$exp/backend"
fi
if stage dictionaries; then
  step steps/train_dictionaries.py "$exp" "$exp/dictionaries"
fi
if stage calibration; then
  step steps/calibrate.py "$exp" "$exp/calibration"
fi

# 8: scores. Parthasarathy et al.'s Fig. 5 needs the same again on segments of one length.
if stage scores; then
  step steps/score.py "$exp" "$exp/scores"
fi
if [ -n "$rerun_seconds" ] && [ "$last" -ge 8 ]; then
  stage "" || true
  echo "again, on segments of $rerun_seconds s:"
  bash run.sh "${jobs[@]}" --corpus "$corpus" --data "$data" --keep-data \
    --config "$exp/config.yaml" --exp "$exp/fixed_length" --stop-stage 8 \
    --set "protocol.segment_seconds=$rerun_seconds" --set protocol.rerun_seconds=0 \
    --set embeddings=null | sed "s/^/  /"
fi

# 9, 10: the report, and a model to use.
if stage report; then
  step steps/evaluate.py "$exp" "$exp/report"
fi
if stage model; then
  step steps/pack_model.py "$exp" "$exp/model"
fi
stage "" || true

if [ "$last" -ge 9 ] && [ "${first:-0}" -le 9 ]; then
  printf '\nThe report is %s\n\n' "$exp/report/index.html"
  cat "$exp/report/table.txt"
fi
