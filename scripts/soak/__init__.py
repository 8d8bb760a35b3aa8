"""Long-running checks of the real binary. Run them with scripts/soak.sh."""
