//! The operator's request to read certificates again, which is SIGHUP.

use std::io;
use std::sync::Mutex;

use signal_hook::consts::SIGHUP;
use signal_hook::iterator::Signals;

use super::side::lock;

static ACTIONS: Mutex<Vec<Box<dyn Fn() + Send>>> = Mutex::new(Vec::new());

/// `action` runs on a thread that may block, for as long as the process lives.
pub fn on_reload(action: impl Fn() + Send + 'static) -> io::Result<()> {
    if_simulated!(Ok(()));
    let mut registered = lock(&ACTIONS);
    if registered.is_empty() {
        let mut hangups = Signals::new([SIGHUP])?;
        let watch = move || {
            for _ in hangups.forever() {
                lock(&ACTIONS).iter().for_each(|action| action());
            }
        };
        std::thread::Builder::new()
            .name("reload".into())
            .spawn(watch)?;
    }
    registered.push(Box::new(action));
    Ok(())
}
