//! A broker with little memory, and a well-behaved client that must not notice the others.

use super::{Batch, Broker, Client, Partition};

/// What `docs/limits.md` allows the program itself, beyond `--memory`.
const OVERHEAD: u64 = 64 << 20;

pub struct Bystander {
    pub broker: Broker,
    pub client: Client,
    pub partition: Partition,
    memory: u64,
}

impl Bystander {
    pub fn start() -> Self {
        Self::with_memory(128 << 20)
    }

    pub fn with_memory(memory: u64) -> Self {
        let broker = Broker::start_with(&[("skidway.memory.bytes", &memory.to_string())]);
        let mut client = broker.client();
        let partition = client.new_topic(2, &[]).partition(0);
        Self {
            broker,
            client,
            partition,
            memory,
        }
    }

    #[track_caller]
    pub fn assert_unharmed(&mut self) {
        // New connections reach every core, and the large batch needs its share of memory.
        for batch in [Batch::of(["small"]), Batch::filler(900_000)] {
            for client in [
                &mut self.client,
                &mut self.broker.client(),
                &mut self.broker.client(),
            ] {
                let offset = client.produce(&self.partition, &batch);
                assert!(
                    client.fetch(&self.partition, offset).unwrap()[0].content() == batch.content()
                );
            }
        }
        // The program's code is left out: a debug build's is several times that of a release.
        let kib = |name| self.broker.statistic("status", name);
        let peak = (kib("VmHWM") - kib("RssFile")) << 10;
        assert!(
            peak < self.memory + OVERHEAD,
            "memory reached {} MiB",
            peak >> 20
        );
    }
}
