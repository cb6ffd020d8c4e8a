"""Models and the model file. Inference only."""
