//! The aligned memory that direct I/O needs.

use std::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::slice;

/// The unit of direct I/O. Devices often report 512, but write 4096 at a time.
pub const BLOCK: usize = 4096;
const RETIRED_BUFFERS: usize = 12;
const RETIRED_BYTES: usize = 2 << 20;

thread_local! {
    static RETIRED: RefCell<VecDeque<AlignedBuffer>> = RefCell::default();
}

/// Block-aligned memory. It starts with arbitrary content, so every byte must be written.
pub struct AlignedBuffer {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it is the only owner of its memory, as a `Box<[u8]>` would be.
unsafe impl Send for AlignedBuffer {}

impl AlignedBuffer {
    /// A buffer of `size` bytes, rounded up to whole blocks. The padding is zeroed.
    pub fn new(size: usize) -> Self {
        let padded = size.max(1).next_multiple_of(BLOCK);
        let layout = Layout::from_size_align(padded, BLOCK).expect("a write fits in memory");
        // SAFETY: the layout has at least one block.
        let start = NonNull::new(unsafe { alloc(layout) });
        let start = start.unwrap_or_else(|| handle_alloc_error(layout));
        let mut buffer = Self { start, layout };
        buffer[size..].fill(0);
        buffer
    }

    /// Frees it a few writes later. The allocator would hand it out again at once, while the CPU
    /// that serves a virtual disk still has it cached, and filling it would take three times as long.
    pub(super) fn retire(self) {
        if self.len() <= RETIRED_BYTES / 2 {
            RETIRED.with_borrow_mut(|retired| {
                retired.push_back(self);
                let bytes =
                    |retired: &VecDeque<Self>| retired.iter().map(|it| it.len()).sum::<usize>();
                while retired.len() > RETIRED_BUFFERS || bytes(retired) > RETIRED_BYTES {
                    retired.pop_front();
                }
            });
        }
    }
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the allocation has this size and lives as long as `self`. Users write before they read.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.layout.size()) }
    }
}

impl DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and the borrow of `self` is exclusive.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.layout.size()) }
    }
}

impl Drop for AlignedBuffer {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { dealloc(self.start.as_ptr(), self.layout) };
    }
}
