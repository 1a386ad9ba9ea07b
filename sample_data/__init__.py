"""The sample studies; README.md credits them."""
