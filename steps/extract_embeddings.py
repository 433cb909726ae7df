#!/usr/bin/env python3
"""Stage 5: an ONNX encoder's embeddings, as <part>/<name>.scp.

The encoder is a file, OWNER/NAME[/FILE] on the Hugging Face hub, or campplus: see docs/encoders.md.
"""

from pathlib import Path

from emosv.pipeline.arguments import Audio, Usable
from emosv.pipeline.step import Step, run_step
from emosv.pipeline.streams import SavedStream, extract_from_signals
from emosv.streams import EncoderStream


def main(
    step: Step, name: str, encoder: str, data_dir: Audio, feats_dir: Usable, stream_dir: Path
) -> None:
    saved = SavedStream(name, stream_dir)
    # New tests meet the stored encoder, which a file on the hub may no longer equal.
    if step.parts_to_make(["train"]):
        stream = EncoderStream.from_name(encoder)
        SavedStream.save(stream, name, stream_dir, step.config)
    extract_from_signals(step, saved, data_dir, feats_dir)


if __name__ == "__main__":
    run_step(main)
