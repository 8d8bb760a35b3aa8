//! `skidway profile` and `top`: asks every node, adds up what they say, and explains the spikes.

mod charts;
mod diagnosis;
mod html;
mod node;
mod report;
mod text;
mod trace;

pub use html::page;
pub use node::{Node, Seen, on_each};
pub use report::Report;
pub use text::{View, text};
pub use trace::trace;
