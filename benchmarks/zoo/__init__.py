"""Draws every model of Transformers, timm, torchvision and Diffusers, from default configs."""
