"""The training loop: an additive-margin softmax against fixed prototypes, and distillation."""

import io
import logging
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from emosv.errors import EmosvError
from emosv.evaluation.learning_curve import LearningCurve
from emosv.finetune.crops import Batch, Crops
from emosv.finetune.graph import Graph
from emosv.finetune.validation import Validation
from emosv.frontend.encoder import Encoder
from emosv.io.files import replacing
from emosv.options import FinetuneOptions
from emosv.threads import in_threads
from emosv.types import Array

CHECKPOINT_S = 60  # between checkpoints, and between lines of progress
MAX_GRADIENT_NORM = 5
LEAST_AGREEMENT = 0.999  # the cosine between torch's embedding and onnxruntime's

log = logging.getLogger("emosv")


def _has_quick_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def embed(graph: Graph, encoder: Encoder, inputs: list[Array]) -> Tensor:
    """A graph that was exported for one input at a time is run on each in turn."""
    feeds = [encoder.feed(frames) for frames in inputs]
    if encoder.takes_batches:
        feeds = [{name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]}]
    return functional.normalize(torch.cat([graph(feed) for feed in feeds]).float())


def loss_of(
    embeddings: Tensor, batch: Batch, prototypes: Tensor, options: FinetuneOptions
) -> Tensor:
    classes = torch.from_numpy(batch.classes).to(embeddings.device)
    classified, distilled = embeddings[: len(classes)], embeddings[len(classes) :]
    margins = options.margin * functional.one_hot(classes, len(prototypes))
    loss = functional.cross_entropy(options.scale * (classified @ prototypes.T - margins), classes)
    if len(distilled):
        originals = torch.from_numpy(batch.embeddings).to(embeddings.device)
        cosines = functional.cosine_similarity(distilled, originals)
        loss = loss + options.distil_weight * (1 - cosines).mean()
    return loss


def _require_agreement(graph: Graph, encoder: Encoder, inputs: list[Array]) -> None:
    """An operator that torch ran otherwise would train weights for another network."""
    try:
        with torch.no_grad():
            ours = embed(graph, encoder, inputs).cpu()
    except (RuntimeError, TypeError, NotImplementedError) as cause:
        raise EmosvError(
            f"torch cannot run this encoder, so it cannot be fine-tuned: {cause}"
        ) from None
    theirs = torch.from_numpy(np.array([encoder.run(frames) for frames in inputs]))
    if not functional.cosine_similarity(ours, theirs).min() >= LEAST_AGREEMENT:
        raise EmosvError(
            "torch and onnxruntime disagree on this encoder, so it cannot be fine-tuned"
        )


class Trainer:
    def __init__(self, onnx: bytes, crops: Crops, validation: Validation, threads: int) -> None:
        self._crops, self._validation, self._threads = crops, validation, threads
        self._options = options = crops.options
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.set_num_threads(threads)
        torch.backends.cudnn.deterministic = True
        self._graph = Graph(onnx, options.frozen_share, self._device)
        _require_agreement(self._graph, crops.original, crops.batch(0).inputs[:2])
        self._adam = torch.optim.Adam(self._graph.weights.values(), fused=True)
        self._schedule = torch.optim.lr_scheduler.OneCycleLR(
            self._adam, options.learning_rate, total_steps=options.steps
        )
        self._best, self._losses, self._checks = (
            onnx,
            list[float](),
            dict[int, tuple[float, float]](),
        )

    def _save(self, path: Path, prototypes: Tensor) -> None:
        state = {
            "weights": self._graph.weights,
            "adam": self._adam.state_dict(),
            "schedule": self._schedule.state_dict(),
            "progress": (self._best, self._losses, self._checks, prototypes),
        }
        torch.save(state, buffer := io.BytesIO())
        with replacing(path) as file:
            file.write(buffer.getbuffer())

    def _resume(self, path: Path) -> Tensor:
        state: dict[str, Any] = torch.load(path, self._device, weights_only=True)
        for name, weight in self._graph.weights.items():
            weight.detach().copy_(state["weights"][name])
        self._adam.load_state_dict(state["adam"])
        self._schedule.load_state_dict(state["schedule"])
        self._best, self._losses, self._checks, prototypes = state["progress"]
        log.warning("resuming after step %d", len(self._losses))
        return prototypes

    def _start(self) -> Tensor:
        self._check()
        classes = range(len(self._crops.classes))
        prototypes = list(in_threads(self._crops.prototype, classes, self._threads))
        return torch.from_numpy(np.array(prototypes)).to(self._device)

    @property
    def _best_step(self) -> int:
        return min(self._checks, key=lambda step: self._checks[step][1])

    def _check(self) -> None:
        onnx, step = self._graph.to_onnx(), len(self._losses)
        encoder = Encoder(onnx, convention=self._crops.original.convention)
        eer, min_cllr = map(float, self._validation(encoder, self._threads))
        log.warning("step %d: held-out EER %.2f%%, minCllr %.3f", step, 100 * eer, min_cllr)
        self._checks[step] = eer, min_cllr
        if step and self._best_step == step:
            self._best = onnx

    def _step(self, batch: Batch, prototypes: Tensor) -> None:
        with torch.autocast(self._device.type, torch.bfloat16, _has_quick_bfloat16(self._device)):
            embeddings = embed(self._graph, self._crops.original, batch.inputs)
        loss = loss_of(embeddings, batch, prototypes, self._options)
        self._adam.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._graph.weights.values(), MAX_GRADIENT_NORM)
        self._adam.step()
        self._schedule.step()
        self._losses.append(loss.item())

    def run(self, checkpoint: Path) -> tuple[bytes, LearningCurve]:
        """Return the best encoder on held-out speakers, which may be the original one.

        Training ends early once `patience` checks in a row have brought no gain.
        """
        prototypes = self._resume(checkpoint) if checkpoint.exists() else self._start()
        options, first = self._options, len(self._losses)
        check_steps = np.linspace(0, options.steps, options.checks + 1).round()
        started = saved = time.monotonic()
        batches = in_threads(self._crops.batch, range(first, options.steps), self._threads)
        for step, batch in enumerate(batches, first + 1):
            if sum(checked > self._best_step for checked in self._checks) >= options.patience:
                break
            self._step(batch, prototypes)
            if not np.isfinite(self._losses[-1]):
                raise EmosvError("fine-tuning diverged; lower finetune.learning_rate")
            if step in check_steps:
                self._check()
            if (now := time.monotonic()) - saved > CHECKPOINT_S:
                self._save(checkpoint, prototypes)
                left, saved = (now - started) / (step - first) * (options.steps - step), now
                loss, remaining = np.mean(self._losses[-20:]), timedelta(seconds=round(left))
                log.warning(
                    "step %d of %d: loss %.2f, %s left", step, options.steps, loss, remaining
                )
        return self._best, LearningCurve(self._losses, self._checks, self._best_step)
