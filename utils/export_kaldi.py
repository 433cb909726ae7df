#!/usr/bin/env python3
"""Write an experiment's models for Kaldi: final.dubm, final.ie, transform.mat and plda."""

from pathlib import Path

from emosv import commands
from emosv.config.loading import load_config
from emosv.errors import EmosvError
from emosv.formats import kaldi_models
from emosv.io.arrays import load_model
from emosv.io.files import replacing
from emosv.models.ivector import Extractor
from emosv.models.ubm import Ubm
from emosv.pipeline.training import read_ivectors
from emosv.systems.plda import PldaSystem


def main() -> None:
    parser = commands.Parser(__doc__)
    parser.add_argument("exp_dir", type=Path)
    parser.add_argument("out_dir", type=Path)
    arguments = parser.parse()
    exp = arguments.exp_dir
    ubm = load_model(exp / "ubm/ubm.npz", Ubm)
    extractor = load_model(exp / "extractor/extractor.npz", Extractor)
    config = load_config(exp / "config.yaml")
    project, covariances = PldaSystem.covariances(read_ivectors(exp), config)
    files = {
        "final.dubm": kaldi_models.diagonal_gmm(ubm.gmm),
        "final.ie": kaldi_models.ivector_extractor(ubm, extractor),
        "transform.mat": kaldi_models.transform(project),
        "plda": kaldi_models.plda(covariances),
    }
    exported = {arguments.out_dir / name: data for name, data in files.items()}
    for path, data in exported.items():
        if path.exists() and path.read_bytes() != data:
            raise EmosvError(f"{path} is another model, so it is kept; name a new folder")
    for path, data in exported.items():
        with replacing(path) as file:
            file.write(data)


if __name__ == "__main__":
    commands.run(main)
