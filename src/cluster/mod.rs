//! The single writer of the cluster's metadata.
