//! Topics and brokers, as a state machine without I/O.
