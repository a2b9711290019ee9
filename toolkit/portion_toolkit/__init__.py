"""Weighed photos in, a trained portion model out. Start at `portion_toolkit.training.train`."""

import os

# The Hugging Face client reads this once, when timm first imports it.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
