//! What the fuzz targets call. Each entry point takes any bytes, says whether they were
//! taken for good, and panics only on a fault.
//!
//! Checksums are put right after the input has had its say, so that it reaches the code behind
//! them. No target needs a seed corpus.

mod batch;
mod request;
mod storage;
#[cfg(test)]
mod tests;

pub use batch::batch;
pub use request::request;
pub use storage::{index, journal, segment};

/// Takes values from the front of a fuzzer's input. Past its end they are zeros.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    fn flag(&mut self) -> bool {
        self.byte() & 1 == 1
    }

    fn number(&mut self) -> usize {
        u16::from_be_bytes([self.byte(), self.byte()]).into()
    }

    fn choose<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[usize::from(self.byte()) % choices.len()]
    }

    fn bytes(&mut self, limit: usize) -> &'a [u8] {
        let (front, rest) = self.0.split_at(limit.min(self.0.len()));
        self.0 = rest;
        front
    }

    /// Overwrites, cuts or extends `content` at one place.
    fn mutate(&mut self, content: &mut Vec<u8>) {
        let kind = self.byte();
        let position = self.number() % (content.len() + 1);
        let size = usize::from(self.byte());
        match kind % 8 {
            0 => content.truncate(position),
            1 => content.extend(self.bytes(size)),
            2 => {
                let end = content.len().min(position + size * 16);
                content[position..end].fill(0);
            }
            3 => {
                let from = self.number() % (content.len() + 1);
                let size = (size * 16).min(content.len() - from.max(position));
                content.copy_within(from..from + size, position);
            }
            _ => {
                let bytes = self.bytes((1 + size % 16).min(content.len() - position));
                content[position..position + bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}
