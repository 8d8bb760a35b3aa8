//! Start-up, listeners, connections and request handlers.
