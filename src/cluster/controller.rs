//! The thread that decides on every metadata change, one at a time.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::ops::Range;
use std::sync::Arc;
use std::thread::JoinHandle;

use futures_channel::{mpsc, oneshot};
use futures_lite::stream;
use futures_util::lock::Mutex;

use super::Store;
use crate::metadata::{Change, Image, NewTopic, Record};
use crate::protocol::ErrorCode;

const QUEUE_LENGTH: usize = 64;

type Job = Box<dyn FnOnce(&mut Writer) + Send>;

#[derive(Clone)]
pub struct Controller(Arc<Shared>);

struct Shared {
    /// Shared rather than cloned, since each clone of a sender widens the queue by one.
    queue: Mutex<mpsc::Sender<Job>>,
    /// Reserved on disk and not yet issued.
    producer_ids: Mutex<Range<i64>>,
    thread: std::sync::Mutex<Option<(mpsc::Sender<Job>, JoinHandle<()>)>>,
}

struct Writer {
    store: Store,
    hook: Box<dyn FnMut(Arc<Image>) + Send>,
}

impl Controller {
    /// `hook` runs after each change is durable and before it is answered. When it returns, the
    /// directories of deleted topics must be out of the way: the image may forget those topics.
    pub fn start(
        store: Store,
        hook: impl FnMut(Arc<Image>) + Send + 'static,
    ) -> std::io::Result<Self> {
        let (queue, jobs) = mpsc::channel::<Job>(QUEUE_LENGTH);
        let mut writer = Writer {
            store,
            hook: Box::new(hook),
        };
        let serve = move || stream::block_on(jobs).for_each(|job| job(&mut writer));
        let thread = std::thread::Builder::new()
            .name("controller".into())
            .spawn(serve)?;
        Ok(Self(Arc::new(Shared {
            queue: Mutex::new(queue.clone()),
            producer_ids: Mutex::new(0..0),
            thread: Some((queue, thread)).into(),
        })))
    }

    /// Runs `decide` on the latest image, and returns its answer once its records have taken effect.
    pub async fn change<R: Send + 'static>(
        &self,
        decide: impl FnOnce(&Image) -> (Vec<Record>, R) + Send + 'static,
    ) -> Result<R, ErrorCode> {
        let (reply, answer) = oneshot::channel();
        let job = move |writer: &mut Writer| {
            let (records, outcome) = decide(&writer.store.image());
            // A caller that has gone away needs no answer.
            let _ = reply.send(writer.commit(records).map(|()| outcome));
        };
        let mut queue = self.0.queue.lock().await;
        let has_room = poll_fn(|context| queue.poll_ready(context)).await;
        has_room
            .and_then(|()| queue.start_send(Box::new(job)))
            .map_err(|_| ErrorCode::NOT_CONTROLLER)?;
        drop(queue);
        answer.await.unwrap_or(Err(ErrorCode::NOT_CONTROLLER))
    }

    /// Creates a topic with the broker's defaults, unless it exists.
    pub async fn ensure_topic(&self, name: &'static str) -> Result<(), ErrorCode> {
        let decide = |image: &Image| {
            let mut change = Change::new(image);
            let outcome = match change.create_topic(NewTopic::with_defaults(name)) {
                Err(refusal) if refusal.code != ErrorCode::TOPIC_ALREADY_EXISTS => {
                    Err(refusal.code)
                }
                _ => Ok(()),
            };
            (change.into_records(), outcome)
        };
        self.change(decide).await?
    }

    /// An id that has never been issued, and never will be again.
    pub async fn new_producer_id(&self) -> Result<i64, ErrorCode> {
        let mut ids = self.0.producer_ids.lock().await;
        if ids.is_empty() {
            *ids = self.change(Image::reserve_producer_ids).await?;
        }
        ids.next().ok_or(ErrorCode::UNKNOWN_SERVER_ERROR)
    }

    /// Refuses new changes, and blocks until the queued ones are done.
    pub fn stop(&self) {
        let running = self
            .0
            .thread
            .lock()
            .ok()
            .and_then(|mut thread| thread.take());
        if let Some((mut queue, thread)) = running {
            queue.close_channel();
            if thread.join().is_err() {
                tracing::error!("the metadata controller had failed");
            }
        }
    }
}

impl Writer {
    fn commit(&mut self, records: Vec<Record>) -> Result<(), ErrorCode> {
        if records.is_empty() {
            return Ok(());
        }
        let without_effect =
            BTreeSet::from_iter(records.iter().flat_map(Record::settings_without_effect));
        self.store.commit(records).map_err(|error| {
            tracing::error!("a metadata change was refused: {error:#}");
            ErrorCode::KAFKA_STORAGE_ERROR
        })?;
        if !without_effect.is_empty() {
            let names = Vec::from_iter(without_effect).join(", ");
            tracing::warn!("these settings are stored but have no effect in Skidway: {names}");
        }
        (self.hook)(self.store.image());
        self.store.snapshot_if_due();
        Ok(())
    }
}
