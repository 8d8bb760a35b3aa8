//! Hash maps whose order is random in a broker, and repeats in a simulation.

#[cfg(any(test, simulation))]
pub use foldhash::fast::FixedState as RandomState;
#[cfg(not(any(test, simulation)))]
pub use foldhash::fast::RandomState;

pub type HashMap<K, V> = std::collections::HashMap<K, V, RandomState>;
pub type HashSet<T> = std::collections::HashSet<T, RandomState>;
