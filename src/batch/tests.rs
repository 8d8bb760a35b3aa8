//! Batches against an independent codec, and against every kind of bad input.
