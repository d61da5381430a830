"""Using a trained policy: on raw observations, behind Stable-Baselines3's interface, as ONNX or as C."""
