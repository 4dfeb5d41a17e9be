"""The frozen encoder and the trainable heads."""
