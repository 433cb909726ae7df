# shellcheck shell=bash disable=SC2034,SC2154  # utils/parse_options.py sets the variables
# run.sh sources this file, which reads its options, takes its locks and defines its functions.

trap 'exit 130' INT

recipe=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
. "$recipe/path.sh"
. "$recipe/cmd.sh"
python() { "$EMOSV_PYTHON" "$@"; }

for word in "$@"; do
  case $word in -h | --help) exec "$EMOSV_PYTHON" "$recipe/utils/parse_options.py" --help ;; esac
done
options=$(python "$recipe/utils/parse_options.py" --cmd "$train_cmd" "$@")
eval "$options"
export EMOSV_PLAN
cd "$recipe" || exit
for extra in "${extras[@]}"; do emosv_install "$extra"; done

systems=() rerun=() curve=()

# The first stage locks these files. The experiment's lock lasts as long as the run. Experiments
# share the corpus and its data folder, so those two locks end after stage 1.
exec 7>>"$corpus_lock" 8>>"$data_lock" 9>>"$exp_lock"
unlock_shared_folders() { exec 7>&- 8>&-; }

# stage N SCRIPT INPUT... OUTPUT runs a script, unless its output is current.
# utils/run_stage.py --help lists the options.
stage() {
  [ "$1" -le 1 ] || unlock_shared_folders
  [ "$1" -gt "$last" ] || python utils/run_stage.py --number "$@"
}

# uses NAME succeeds if the config needs the UBM, or a system from that folder of $exp.
uses() { [[ " $in_use " == *" $1 "* ]]; }

# discard_augmented FOLDER... deletes the augmentations' arks there, if they are large.
discard_augmented() {
  [ "$last" -lt 6 ] || [ "$keep_augmented" ] || python utils/discard_augmented.py "$@"
}

# run_nested TITLE OPTION... runs the recipe up to its scores, as a part of this run.
run_nested() {
  [ "$last" -ge 1 ] || return 0
  unlock_shared_folders
  echo "$1:"
  bash run.sh "${nested_options[@]}" "${@:2}" | sed "s/^/  /"
}

# run_folds FOLDER scores each fold as an experiment of its own, and pools them in one report.
run_folds() {
  local k scored=()
  for k in $(seq "$folds"); do
    run_nested "fold $k of $folds" --data "$1/$k" --exp "$exp/fold$k"
    scored+=("$exp/fold$k"/{data,feats,scores})
  done
  stage 9 --also "$exp/results.json" steps/pool_folds.py "${scored[@]}" "$exp/report"
  show_results
}

# rerun_on_segments SECONDS FOLDER scores segments of one length, and sets $rerun to the results.
rerun_on_segments() {
  run_nested "on segments of $1 s" --data "$data" --exp "$2" \
    --set "protocol.segment_seconds=$1" --set protocol.rerun_seconds=0 --set embeddings=null
  rerun=("$2"/{data,feats,scores})
}

show_results() {
  [ "$last" -ge 9 ] && [ "${first:-0}" -le 9 ] || return 0
  printf '\nThe report is %s\n\n' "$exp/report/index.html"
  cat "$exp/report/table.txt"
}
