//! Standard input as it is, or as UTF-8 if a byte order mark says that it is UTF-16.

use std::io::{self, BufRead, Cursor, ErrorKind, Read};

pub fn open<'a>(mut input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut mark = Vec::new();
    // Looking for a second byte after any other would hold back an empty first line.
    let mut peek = input.by_ref().take(1);
    peek.read_to_end(&mut mark)?;
    if matches!(mark[..], [0xff | 0xfe]) {
        peek.set_limit(1);
        peek.read_to_end(&mut mark)?;
    }
    let unit = match mark[..] {
        [0xff, 0xfe] => u16::from_le_bytes,
        [0xfe, 0xff] => u16::from_be_bytes,
        _ if mark.is_empty() => return Ok(Box::new(io::empty())),
        _ => return Ok(Box::new(Cursor::new(mark).chain(input))),
    };
    Ok(Box::new(Utf16 {
        input,
        unit,
        undecoded: Vec::new(),
        decoded: Cursor::default(),
    }))
}

struct Utf16<R> {
    input: R,
    unit: fn([u8; 2]) -> u16,
    /// The start of a character that a read cut short, or all from a fault onwards.
    undecoded: Vec<u8>,
    decoded: Cursor<String>,
}

impl<R: BufRead> Read for Utf16<R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        const CHARACTER_BYTES_MAX: usize = 4;
        let damaged = || io::Error::new(ErrorKind::InvalidData, "it is not valid UTF-16");
        while self.decoded.fill_buf()?.is_empty() {
            if self.undecoded.len() >= CHARACTER_BYTES_MAX {
                return Err(damaged());
            }
            let arrived = self.input.fill_buf()?;
            let count = arrived.len();
            if count == 0 {
                return self.undecoded.is_empty().then_some(0).ok_or_else(damaged);
            }
            self.undecoded.extend_from_slice(arrived);
            self.input.consume(count);
            let units = self.undecoded.as_chunks().0.iter().copied().map(self.unit);
            let text: String = char::decode_utf16(units).map_while(Result::ok).collect();
            self.undecoded.drain(..2 * text.encode_utf16().count());
            self.decoded = Cursor::new(text);
        }
        self.decoded.read(output)
    }
}
