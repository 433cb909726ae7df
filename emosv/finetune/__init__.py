"""Fine-tuning an ONNX speaker encoder on emotional speech. No other package imports torch.

`crops` draws the batches, `graph` makes the encoder trainable, `training` updates its weights, and
`validation` decides on held-out speakers which weights are kept.
"""
