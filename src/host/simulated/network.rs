//! TCP between simulated machines. Bytes arrive in order or not at all, and wait out a partition.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, ErrorKind, IoSlice};
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_lite::future::poll_fn;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::world::{Event, World, with};
use super::{Machine, now, sleep_until};

const USUAL_LATENCY: Duration = Duration::from_micros(300);
/// How long a sender may take to notice that a link works again.
const USUAL_RETRANSMISSION: Duration = Duration::from_millis(50);
/// What may be sent and not yet read.
const WINDOW: usize = 256 << 10;

#[derive(Default)]
pub struct Network {
    /// The two ends of a connection are neighbours, the caller's first.
    ends: Vec<EndState>,
    open: BTreeSet<usize>,
    ports: BTreeMap<(Machine, u16), Backlog>,
    /// From, and to.
    cuts: BTreeSet<(Machine, Machine)>,
}

#[derive(Default)]
struct Backlog {
    ends: VecDeque<usize>,
    acceptor: Option<Waker>,
}

enum Segment {
    Data(Bytes),
    Fin,
    Reset,
}

struct EndState {
    machine: Machine,
    /// On their way to this end, each with when it arrives.
    arriving: VecDeque<(Duration, Segment)>,
    /// A `Fin` or a `Reset` stays at the front.
    arrived: VecDeque<Segment>,
    unread: usize,
    is_stalled: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

fn wake(waker: &mut Option<Waker>) {
    waker.take().into_iter().for_each(Waker::wake);
}

impl World {
    fn can_reach(&self, from: Machine, to: Machine) -> bool {
        self.machines[to.0].has_power && !self.network.cuts.contains(&(from, to))
    }

    fn send(&mut self, to: usize, segment: Segment) {
        let due = self.now + self.delay(USUAL_LATENCY);
        let arriving = &mut self.network.ends[to].arriving;
        let due = arriving.back().map_or(due, |(last, _)| due.max(*last));
        arriving.push_back((due, segment));
        self.schedule(due, Event::Deliver(to));
    }

    pub(super) fn deliver(&mut self, to: usize) {
        let [from, here] = [to ^ 1, to].map(|end| self.network.ends[end].machine);
        if !self.can_reach(from, here) || self.network.ends[to].is_stalled {
            return;
        }
        let (end, mut got_data) = (&mut self.network.ends[to], false);
        while let Some((_, segment)) = end.arriving.pop_front_if(|(due, _)| *due <= self.now) {
            got_data |= matches!(segment, Segment::Data(_));
            end.arrived.push_back(segment);
        }
        wake(&mut end.reader);
        wake(&mut end.writer);
        if !self.network.open.contains(&to) {
            self.network.ends[to].arrived.clear();
            if got_data {
                self.send(to ^ 1, Segment::Reset);
            }
        }
    }

    pub(super) fn retransmit(&mut self) {
        for end in 0..self.network.ends.len() {
            if !self.network.ends[end].arriving.is_empty() {
                self.schedule_within(USUAL_RETRANSMISSION, Event::Deliver(end));
            }
        }
    }

    fn close(&mut self, end: usize) {
        if !self.network.open.remove(&end) {
            return;
        }
        let state = &mut self.network.ends[end];
        let has_unread = matches!(state.arrived.front(), Some(Segment::Data(_)));
        state.arrived.clear();
        match (self.machines[state.machine.0].has_power, has_unread) {
            (true, true) => self.send(end ^ 1, Segment::Reset),
            (true, false) => self.send(end ^ 1, Segment::Fin),
            (false, _) => self.network.ends[end ^ 1].arriving.clear(),
        }
    }

    pub(super) fn close_all_of(&mut self, machine: Machine) {
        let network = &mut self.network;
        network.ports.retain(|(owner, _), _| *owner != machine);
        let mut ends = Vec::from_iter(network.open.iter().copied());
        ends.retain(|end| network.ends[*end].machine == machine);
        ends.into_iter().for_each(|end| self.close(end));
    }

    fn any_open_end(&mut self) -> Option<usize> {
        let place = self.random.usize(..self.network.open.len().max(1));
        self.network.open.iter().nth(place).copied()
    }
}

/// Packets from one machine to the other are dropped, until [`heal`].
pub fn cut(from: Machine, to: Machine) {
    with(|world| world.network.cuts.insert((from, to)));
}

/// Nothing more reaches one end of some connection, until [`heal`].
pub fn stall_a_connection() {
    with(|world| {
        if let Some(end) = world.any_open_end() {
            world.network.ends[end].is_stalled = true;
        }
    });
}

/// Both ends are told, and what was on its way is lost.
pub fn reset_a_connection() {
    with(|world| {
        for end in world
            .any_open_end()
            .into_iter()
            .flat_map(|end| [end, end ^ 1])
        {
            world.network.ends[end].arriving.clear();
            let state = &mut world.network.ends[end];
            state.arrived.push_back(Segment::Reset);
            wake(&mut state.reader);
            wake(&mut state.writer);
        }
    });
}

pub fn heal() {
    with(|world| {
        world.network.cuts.clear();
        (world.network.ends.iter_mut()).for_each(|end| end.is_stalled = false);
        world.retransmit();
    });
}

pub struct Port(Machine, u16);

impl Port {
    pub fn bind(number: u16) -> io::Result<Self> {
        with(|world| {
            let (machine, ports) = (world.current, &mut world.network.ports);
            let number = match number {
                0 => world.random.u16(32768..),
                number => number,
            };
            if ports.contains_key(&(machine, number)) {
                return Err(ErrorKind::AddrInUse.into());
            }
            ports.insert((machine, number), Backlog::default());
            Ok(Self(machine, number))
        })
    }

    pub fn address(&self) -> SocketAddr {
        (self.0.address(), self.1).into()
    }

    pub async fn accept(&self) -> (End, SocketAddr) {
        poll_fn(|context| {
            with(|world| {
                let backlog = world.network.ports.entry((self.0, self.1)).or_default();
                let Some(end) = backlog.ends.pop_front() else {
                    backlog.acceptor = Some(context.waker().clone());
                    return Poll::Pending;
                };
                let caller = world.network.ends[end ^ 1].machine.address();
                Poll::Ready((End(end), (caller, end as u16).into()))
            })
        })
        .await
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        let backlog = with(|world| world.network.ports.remove(&(self.0, self.1)));
        (backlog.into_iter().flat_map(|backlog| backlog.ends)).for_each(|end| drop(End(end)));
    }
}

pub async fn connect(host: &str, port: u16, patience: Duration) -> io::Result<End> {
    let address: Ipv4Addr = host.parse().map_err(io::Error::other)?;
    let (from, to) = (Machine::current(), Machine(address.octets()[3].into()));
    let deadline = now() + patience;
    sleep_until(now() + USUAL_LATENCY).await;
    while !with(|world| world.can_reach(from, to) && world.can_reach(to, from)) {
        if now() >= deadline {
            return Err(ErrorKind::TimedOut.into());
        }
        sleep_until(deadline.min(now() + Duration::from_secs(1))).await;
    }
    with(|world| {
        let network = &mut world.network;
        let backlog = (network.ports.get_mut(&(to, port))).ok_or(ErrorKind::ConnectionRefused)?;
        let end = network.ends.len();
        network.ends.extend([from, to].map(|machine| EndState {
            machine,
            arriving: VecDeque::new(),
            arrived: VecDeque::new(),
            unread: 0,
            is_stalled: false,
            reader: None,
            writer: None,
        }));
        network.open.extend([end, end + 1]);
        backlog.ends.push_back(end + 1);
        wake(&mut backlog.acceptor);
        Ok(End(end))
    })
}

/// One end of a connection.
pub struct End(usize);

impl End {
    /// Gives `take` up to `limit` bytes, and sometimes fewer than have arrived.
    pub fn poll_receive(
        &mut self,
        context: &mut Context<'_>,
        limit: usize,
        take: impl FnOnce(&[u8]),
    ) -> Poll<io::Result<usize>> {
        with(|world| {
            let end = &mut world.network.ends[self.0];
            let bytes = match end.arrived.front_mut() {
                Some(Segment::Data(bytes)) => bytes,
                Some(Segment::Fin) => return Poll::Ready(Ok(0)),
                Some(Segment::Reset) => return Poll::Ready(Err(ErrorKind::ConnectionReset.into())),
                None => {
                    end.reader = Some(context.waker().clone());
                    return Poll::Pending;
                }
            };
            let mut count = limit.min(bytes.len());
            if count > 1 && world.random.u8(..16) == 0 {
                count = world.random.usize(1..count);
            }
            take(&bytes[..count]);
            bytes.advance(count);
            if bytes.is_empty() {
                end.arrived.pop_front();
            }
            end.unread -= count;
            wake(&mut world.network.ends[self.0 ^ 1].writer);
            Poll::Ready(Ok(count))
        })
    }

    pub fn poll_send(
        &mut self,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        with(|world| {
            let room = WINDOW - world.network.ends[self.0 ^ 1].unread;
            let end = &mut world.network.ends[self.0];
            // A process whose disk has just crashed is dead, though its task has yet to return.
            if (end.arrived.iter()).any(|segment| matches!(segment, Segment::Reset))
                || world.machines[end.machine.0].fs.has_crashed()
            {
                return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
            } else if room == 0 {
                end.writer = Some(context.waker().clone());
                return Poll::Pending;
            }
            let mut bytes = Vec::new();
            for slice in slices {
                bytes.extend_from_slice(&slice[..slice.len().min(room - bytes.len())]);
            }
            let count = bytes.len();
            if count > 0 {
                world.network.ends[self.0 ^ 1].unread += count;
                world.send(self.0 ^ 1, Segment::Data(bytes.into()));
            }
            Poll::Ready(Ok(count))
        })
    }
}

impl Drop for End {
    fn drop(&mut self) {
        with(|world| world.close(self.0));
    }
}

impl AsyncRead for End {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let received =
            self.poll_receive(context, buffer.remaining(), |bytes| buffer.put_slice(bytes));
        received.map_ok(drop)
    }
}

impl AsyncWrite for End {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_send(context, &[IoSlice::new(bytes)])
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
