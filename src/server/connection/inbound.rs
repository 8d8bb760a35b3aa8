//! Cuts a connection's bytes into frames, within the core's pool for requests.
//!
//! Small frames arrive many to a read, through a buffer that the core's connections share, so an
//! idle connection holds none. A large frame is read straight into an allocation of its own.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::{Bytes, BytesMut};

use super::CloseReason;
use crate::host;
use crate::protocol::ApiKey;
use crate::security::tls::Transport;
use crate::shard::{Charge, Class, MemoryPool, Waiting};

const SHARED_BUFFER_BYTES: usize = 64 << 10;
/// What is read when a large frame is likely next, or when memory is short.
const GLIMPSE_BYTES: usize = 1 << 10;
/// In a cluster, this much of a connection is read even when memory is spent. Appends may hold
/// it all while they wait for the very follower that has yet to say who it is.
const INTRODUCTION_BYTES: usize = 512;
/// A frame is charged in steps as it arrives, so that announcing a huge one reserves little.
const CHARGE_STEP: usize = 2 << 20;
/// A decoded request and its future, beyond the frame.
const REQUEST_OVERHEAD: usize = 1 << 10;
/// A connection decodes one fetch at a time, so those that queue behind it are only frames.
const FETCH_OVERHEAD: usize = 128;

thread_local! {
    static SHARED_BUFFER: RefCell<BytesMut> = BytesMut::with_capacity(SHARED_BUFFER_BYTES).into();
}

pub struct Frame {
    pub bytes: Bytes,
    pub charge: Charge,
}

impl Frame {
    fn new(bytes: Bytes, charge: Charge) -> Self {
        let mut frame = Self { bytes, charge };
        let overhead = match frame.is(ApiKey::Fetch) {
            true => FETCH_OVERHEAD,
            false => REQUEST_OVERHEAD,
        };
        frame.charge.resize(frame.bytes.len() + overhead);
        frame
    }

    /// Whether it is a request whose client chooses how long it waits.
    pub fn may_linger(&self) -> bool {
        let keys = [
            ApiKey::Fetch,
            ApiKey::ShareFetch,
            ApiKey::JoinGroup,
            ApiKey::SyncGroup,
        ];
        keys.into_iter().any(|key| self.is(key))
    }

    pub fn is(&self, key: ApiKey) -> bool {
        self.bytes.starts_with(&(key as i16).to_be_bytes())
    }
}

struct Partial {
    bytes: BytesMut,
    size: usize,
    charge: Charge,
    began: Instant,
}

pub struct Inbound {
    pub pool: Rc<MemoryPool>,
    max_frame: usize,
    /// The setting that `max_frame` comes from.
    max_frame_setting: &'static str,
    pub frames: VecDeque<Frame>,
    /// The bytes of a length prefix, so far.
    prefix: ([u8; 4], usize),
    partial: Option<Partial>,
    last_was_large: bool,
    introduction_left: usize,
    waiting: Waiting,
}

impl Inbound {
    pub fn new(pool: Rc<MemoryPool>, max_frame: usize, is_clustered: bool) -> Self {
        Self {
            max_frame: max_frame.min(pool.limit(Class::Large)),
            max_frame_setting: match max_frame <= pool.limit(Class::Large) {
                true => "socket.request.max.bytes",
                false => "--memory, below socket.request.max.bytes,",
            },
            pool,
            frames: VecDeque::new(),
            prefix: ([0; 4], 0),
            partial: None,
            last_was_large: false,
            introduction_left: if is_clustered { INTRODUCTION_BYTES } else { 0 },
            waiting: Waiting::default(),
        }
    }

    pub fn is_mid_frame(&self) -> bool {
        self.partial.is_some() || self.prefix.1 > 0
    }

    /// Since when an unfinished frame has held memory worth taking back.
    pub fn holding_since(&self) -> Option<Instant> {
        let partial = self.partial.as_ref()?;
        (partial.charge.bytes() > 2 * GLIMPSE_BYTES).then_some(partial.began)
    }

    /// Reads once, and says how many bytes came. Only the rest of a large frame may exceed `most`.
    pub fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        socket: &mut Transport,
        most: usize,
    ) -> Poll<Result<usize, CloseReason>> {
        let count = match &mut self.partial {
            Some(partial) if partial.size > SHARED_BUFFER_BYTES => {
                if partial.bytes.len() == partial.charge.bytes() {
                    ready!((self.pool).poll_room(context, Class::Large, &mut self.waiting));
                    partial.grow();
                }
                let room = partial.charge.bytes() - partial.bytes.len();
                let count = ready!(socket.poll_read(context, &mut partial.bytes, room))?;
                self.finish_partial();
                count
            }
            _ => {
                let is_spent = (self.pool)
                    .poll_room(context, Class::Small, &mut self.waiting)
                    .is_pending();
                if is_spent && self.introduction_left == 0 {
                    return Poll::Pending;
                }
                let glimpse = self.last_was_large || !self.pool.has_room(Class::Large);
                let limit = if is_spent {
                    self.introduction_left
                } else if glimpse {
                    GLIMPSE_BYTES
                } else {
                    SHARED_BUFFER_BYTES
                };
                ready!(SHARED_BUFFER.with_borrow_mut(|buffer| {
                    buffer.clear();
                    let count = ready!(socket.poll_read(context, buffer, limit.min(most)))?;
                    Poll::Ready(self.take_in(buffer).map(|()| count))
                }))?
            }
        };
        self.introduction_left = self.introduction_left.saturating_sub(count);
        Poll::Ready(if count == 0 {
            Err(CloseReason::HungUp)
        } else {
            Ok(count)
        })
    }

    fn take_in(&mut self, mut bytes: &[u8]) -> Result<(), CloseReason> {
        while !bytes.is_empty() {
            if let Some(partial) = &mut self.partial {
                let (part, rest) =
                    bytes.split_at(bytes.len().min(partial.size - partial.bytes.len()));
                partial.bytes.extend_from_slice(part);
                partial
                    .charge
                    .resize(partial.charge.bytes().max(partial.bytes.len()));
                bytes = rest;
                self.finish_partial();
                continue;
            }
            let (prefix, filled) = &mut self.prefix;
            let (part, rest) = bytes.split_at(bytes.len().min(prefix.len() - *filled));
            prefix[*filled..][..part.len()].copy_from_slice(part);
            *filled = (*filled + part.len()) % prefix.len();
            bytes = rest;
            if *filled > 0 {
                break;
            }
            let announced = i32::from_be_bytes(*prefix);
            let size = usize::try_from(announced)
                .ok()
                .filter(|&size| size <= self.max_frame);
            let size = size.ok_or(CloseReason::FrameSize {
                announced,
                limit: self.max_frame,
                setting: self.max_frame_setting,
            })?;
            self.last_was_large = size > SHARED_BUFFER_BYTES;
            if let Some((whole, rest)) = bytes.split_at_checked(size) {
                let frame = Frame::new(Bytes::copy_from_slice(whole), self.pool.charge(0));
                self.frames.push_back(frame);
                bytes = rest;
            } else {
                let mut partial = Partial {
                    bytes: BytesMut::new(),
                    size,
                    charge: self.pool.charge(0),
                    began: host::now(),
                };
                if self.pool.has_room(Class::Large) {
                    partial.grow();
                }
                self.partial = Some(partial);
            }
        }
        Ok(())
    }

    fn finish_partial(&mut self) {
        if let Some(whole) = self.partial.take_if(|it| it.bytes.len() == it.size) {
            (self.frames).push_back(Frame::new(whole.bytes.freeze(), whole.charge));
        }
    }
}

impl Partial {
    fn grow(&mut self) {
        if self.bytes.len() <= SHARED_BUFFER_BYTES {
            self.began = host::now();
        }
        // Pages that are allocated but not yet written take no memory.
        self.bytes.reserve(self.size - self.bytes.len());
        self.charge
            .resize(self.size.min(self.bytes.len() + CHARGE_STEP));
    }
}
