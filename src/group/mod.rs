//! Consumer groups and their offsets, as a state machine without I/O.
