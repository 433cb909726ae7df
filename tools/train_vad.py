#!/usr/bin/env python3
"""Fit the network of emosv/frontend/vad.py, and show how its threshold does on held-out audio.

Each --speech is a data folder of training speakers, and each --sounds a folder with no speech in
it. Every tenth speaker and sound is held out. docs/development.md has the command that made the
weights in the package. It needs PyTorch.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import sounds
import torch
from joblib import Parallel, cpu_count, delayed
from tqdm import tqdm
from vad_scenes import Clip, Scenes, clip_of, steady_noise, synthetic_voice

from emosv import commands
from emosv.frontend import vad
from emosv.io.audio import open_audio
from emosv.io.audio_files import find_files, is_audio
from emosv.io.data import by_speaker, read_data
from emosv.types import Array

CHANNELS, BATCH, LEARNING_RATE, WEIGHT_DECAY = 64, 24, 4e-3, 0.1
SPEECH_CLIPS, SOUND_CLIPS = 3500, 3000  # drawn from each folder
SYNTHETIC_VOICES, SYNTHETIC_SOUNDS, STEADY_NOISES = 1500, 200, 300  # the second of each kind
LAST_STEPS, LAST_LEARNING_RATE, LAST_VOICE_CLIPS = 1500, 4e-4, 6000
LONGEST_S = 40  # of a file
HELD_OUT = 10  # one in so many


class Network(torch.nn.Module):
    """`vad._network`, with the batch normalisation that is folded into its weights."""

    def __init__(self) -> None:
        super().__init__()
        sizes = [vad.BANDS] + [CHANNELS] * (len(vad.DILATIONS) - 1)
        self.layers = torch.nn.ModuleList(
            torch.nn.Sequential(
                torch.nn.Conv1d(size, CHANNELS, 3, padding=dilation, dilation=dilation),
                torch.nn.BatchNorm1d(CHANNELS),
            )
            for size, dilation in zip(sizes, vad.DILATIONS, strict=True)
        )
        self.output = torch.nn.Conv1d(CHANNELS, 3, 1)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        for number, layer in enumerate(self.layers):
            output = layer(hidden).relu()
            hidden = hidden + output if number else output
        return self.output(hidden)

    def fold(self) -> None:
        """Fold each batch normalisation into its convolution."""
        self.layers = torch.nn.ModuleList(
            torch.nn.utils.fuse_conv_bn_eval(*layer) for layer in self.eval().layers
        )

    def weights(self) -> dict[str, torch.Tensor]:
        """Return a folded network's weights, as the package stores them."""
        weights = {"output_weight": self.output.weight[..., 0].T, "output_bias": self.output.bias}
        for number, layer in enumerate(self.layers):
            weights[f"weight{number}"] = layer.weight.permute(2, 1, 0).flatten(0, 1)
            weights[f"bias{number}"] = layer.bias
        return weights


def first_channel(path: str | Path) -> Array:
    with open_audio(path, 0) as recording:
        return recording.read(sounds.RATE, 0, min(recording.seconds, LONGEST_S))


def read(paths: Sequence[str | Path]) -> list[Array]:
    signals = map(first_channel, paths)
    return [signal for signal in signals if len(signal) > sounds.RATE / 10 and signal.any()]


def split[Item](items: Sequence[Item]) -> tuple[list[Item], list[Item]]:
    training = [item for number, item in enumerate(items, 1) if number % HELD_OUT]
    return training, list(items[HELD_OUT - 1 :: HELD_OUT])


def _clips(signal: Array, is_speech: bool, count: int, seed: int) -> list[Clip]:
    rng = np.random.default_rng([seed, len(signal)])
    return [clip_of(signal, is_speech, rng) for _ in range(count)]


def clips(signals: Sequence[Array], is_speech: bool, total: int) -> list[Clip]:
    """Return about `total` clips, as many from each signal."""
    count = max(1, round(total / len(signals)))
    jobs = (delayed(_clips)(signal, is_speech, count, seed) for seed, signal in enumerate(signals))
    return [clip for made in Parallel(-1)(jobs) for clip in made]


def train(network: Network, scenes: Scenes, steps: range, learning_rate: float) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network.to(device).train()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, learning_rate, len(steps), pct_start=0.1
    )
    seeds, workers = range(steps.start * BATCH, steps.stop * BATCH), max(0, cpu_count() - 2)
    batches = torch.utils.data.DataLoader(scenes, BATCH, sampler=seeds, num_workers=workers)
    for inputs, classes in tqdm(batches, "training", mininterval=30):
        logits = network(inputs.to(device).transpose(1, 2))
        loss = torch.nn.functional.cross_entropy(logits, classes.to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    network.cpu()


def show_thresholds(speech: Sequence[Array], others: Sequence[Array]) -> None:
    """Print the figures by which `vad.PLAUSIBLE` and `vad.CLEAR` are chosen."""
    of_speech, of_others = (
        np.array([vad.detect_speech(signal, sounds.RATE, 0.2).confidence for signal in signals])
        for signals in (speech, others)
    )
    for threshold in (0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99):
        refused, passed = np.mean(of_speech <= threshold), np.mean(of_others > threshold)
        print(f"{threshold}: {refused:.2%} of speech is refused, {passed:.2%} of sounds pass")


def main() -> None:
    parser = commands.Parser(__doc__)
    add = parser.add_argument
    add("--speech", type=Path, action="append", required=True, metavar="DATA_DIR")
    add("--sounds", type=Path, action="append", required=True, metavar="DIR")
    add("--steps", type=commands.at_least_one, default=10_000)
    arguments, rng = parser.parse(), np.random.default_rng(0)

    speech, others = list[Clip](), list[Clip]()
    held_out_speech, held_out_others = list[Array](), list[Array]()
    for folder in arguments.speech:
        training, held_out = (
            read([utterance.audio for speaker in speakers for utterance in speaker])
            for speakers in split(list(by_speaker(read_data(folder)).values()))
        )
        speech += clips(training, True, SPEECH_CLIPS)
        held_out_speech += held_out
    for folder in arguments.sounds:
        training, held_out = split(read(list(find_files(folder, is_audio))))
        others += clips(training, False, SOUND_CLIPS)
        held_out_others += held_out
    voices = [synthetic_voice(rng) for _ in range(SYNTHETIC_VOICES)]
    speech += clips(voices, True, len(voices))
    for kind in sounds.KINDS:
        made = [sounds.synthesise(kind, seed) for seed in range(SYNTHETIC_SOUNDS)]
        others += clips(made, False, len(made))

    torch.manual_seed(0)
    network, steady = Network(), [steady_noise(rng) for _ in range(STEADY_NOISES)]
    train(network, Scenes(speech, others, steady), range(arguments.steps), LEARNING_RATE)
    network.fold()
    # The demo's voices must enrol too. They resemble the synthetic sounds, and need more weight.
    speech += clips(voices, True, LAST_VOICE_CLIPS)
    last_steps = range(arguments.steps, arguments.steps + LAST_STEPS)
    train(network, Scenes(speech, others, steady), last_steps, LAST_LEARNING_RATE)
    weights = {name: array.detach().half().numpy() for name, array in network.weights().items()}
    np.savez(Path(vad.__file__).with_suffix(".npz"), **weights)
    show_thresholds(held_out_speech, held_out_others)


if __name__ == "__main__":
    commands.run(main)
