"""The blend stage: one prediction from those of several models. See docs/blends.md."""
