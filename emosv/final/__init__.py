"""`final`, the system to use: every subsystem's score, fused and calibrated by one function.

    streams -+-> subsystems ---------------+-> calibration -> llr
             +-> measures of both sides ---+-> reliability, emotion

`system` scores, and `training` fits it on the trials that `held_out` draws.
"""
