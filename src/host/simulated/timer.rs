//! Deadlines on simulated time.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::world::{Event, EventKey, with};

/// Real timers are late too.
const USUAL_LATENESS: Duration = Duration::from_millis(1);

pub struct Sleep {
    deadline: Instant,
    event: Option<EventKey>,
}

pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep {
        deadline,
        event: None,
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        with(|world| {
            if let Some(key) = self.event {
                match world.events.get_mut(&key) {
                    Some(Event::Wake(waker)) => waker.clone_from(context.waker()),
                    _ => return Poll::Ready(()),
                }
            } else {
                let due = self.deadline.saturating_duration_since(world.origin);
                if due <= world.now {
                    return Poll::Ready(());
                }
                let due = due + world.delay(USUAL_LATENESS);
                self.event = Some(world.schedule(due, Event::Wake(context.waker().clone())));
            }
            Poll::Pending
        })
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some(key) = self.event {
            drop(with(|world| world.events.remove(&key)));
        }
    }
}
