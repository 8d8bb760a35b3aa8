//! Tests of the real binary, in one executable so that it is linked once.

#[path = "../support/mod.rs"]
mod support;

mod produce;
