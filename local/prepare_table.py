#!/usr/bin/env python3
"""Your own corpus, from one CSV file, or a folder that holds one.

Columns: path and speaker; optionally emotion, gender, text, arousal, valence, dominance (1-7) and
split (train, enroll or test). With no split and no trials, half of the speakers train, and the
others enrol on neutral takes and are tested on the rest.
"""

from pathlib import Path

from emosv.corpus import add_trials_option, run_preparation, write_own_corpus
from emosv.corpus.table import add_table_options, read_corpus_table


def prepare(
    corpus: Path,
    data: Path,
    columns: dict[str, str] | None = None,
    audio_root: Path | None = None,
    trials: Path | None = None,
) -> None:
    table = read_corpus_table(corpus, columns, audio_root)
    if table.other_columns:
        print(
            f"  columns unused, but for the report's breakdowns: {', '.join(table.other_columns)}"
        )
    write_own_corpus(data, table.name, table.utterances, table.split, trials)


if __name__ == "__main__":
    run_preparation(prepare, options=[add_table_options, add_trials_option])
