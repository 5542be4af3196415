//! What Whisper and Piper share across the process: the cores, the calls that these carry, and each model.

use crate::Error;
use crate::workers::{Workers, cores};
use parking_lot::Mutex;
use rten::ThreadPool;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, SystemTime};
use tokio::sync::{Semaphore, SemaphorePermit};

/// An estimate: a turn takes about a second of inference, and comes every five or six.
const CALLS_A_CORE: usize = 3;
const QUEUE_LENGTH: usize = 256;

/// For each place in the pool. ggml's threads spin while they wait for each other, so jobs must not share cores.
pub(crate) fn threads_a_job() -> usize {
    (cores() / 2).clamp(1, 4)
}

/// Whether a job may have twice its threads. Beside another busy program, that takes twice as long instead of half.
pub(crate) fn has_idle_cores() -> bool {
    let others_running = || {
        let load = std::fs::read_to_string("/proc/loadavg").ok()?;
        load.split([' ', '/']).nth(3)?.parse::<usize>().ok()?.checked_sub(1)
    };
    // The thread that has asked for the job needs a moment to go back to sleep.
    (0..3).any(|_| {
        std::thread::sleep(Duration::from_millis(1));
        others_running().is_some_and(|others| others + 2 * threads_a_job() <= cores())
    })
}

/// rten's threads for a job that has one place, and for one that has two. In a shared pool, a job that waits for
/// its helpers would take up another job whole.
type Pools = [Arc<ThreadPool>; 2];

/// One queue for both engines, so that a clause that can wait never delays a caller's words.
pub(crate) fn inference() -> &'static Workers<Pools> {
    static POOL: LazyLock<Workers<Pools>> = LazyLock::new(|| {
        let pool = |places| Arc::new(ThreadPool::with_num_threads(places * threads_a_job()));
        let doubled = pool(2);
        let threads = (0..cores() / threads_a_job()).map(|_| [pool(1), doubled.clone()]).collect();
        Workers::start("inference", threads, QUEUE_LENGTH).expect("a few threads can be started")
    });
    &POOL
}

/// One call's share of the local engines, until it is dropped.
pub struct Seat {
    _permit: SemaphorePermit<'static>,
}

impl Seat {
    /// `None` if one more call would make every call slow.
    pub fn take() -> Option<Self> {
        static SEATS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(Seat::count()));
        SEATS.try_acquire().ok().map(|_permit| Self { _permit })
    }

    pub fn count() -> usize {
        let written = std::env::var("MAESTRO_LOCAL_CALLS").ok().filter(|count| !count.is_empty());
        let chosen = written.and_then(|count| {
            let warn = |_: &_| tracing::warn!("ignoring MAESTRO_LOCAL_CALLS, since `{count}` is not a count");
            count.trim().parse::<u16>().inspect_err(warn).ok()
        });
        chosen.map_or(CALLS_A_CORE * cores(), usize::from)
    }
}

/// The models of one kind that are in use.
pub(crate) struct Copies<Model>(Mutex<Vec<(Version, Weak<Model>)>>);

/// A file that has been replaced is another model.
type Version = (PathBuf, SystemTime);

impl<Model> Copies<Model> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn share(
        &self,
        path: &Path,
        load: impl FnOnce() -> Result<Model, Error>,
    ) -> Result<Arc<Model>, Error> {
        let version = path.canonicalize().and_then(|real| Ok((real, path.metadata()?.modified()?)));
        let version = version.map_err(|error| Error::model(path, error))?;
        let mut copies = self.0.lock();
        copies.retain(|(_, model)| model.strong_count() > 0);
        if let Some(model) = copies.iter().find(|(its, _)| *its == version).and_then(|(_, it)| it.upgrade()) {
            return Ok(model);
        }
        let model = Arc::new(load()?);
        copies.push((version, Arc::downgrade(&model)));
        Ok(model)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_loaded_once_while_it_is_in_use_and_unchanged() {
        let (copies, file) = (Copies::new(), tempfile::NamedTempFile::new().unwrap());
        let share = |model| copies.share(file.path(), || Ok(model)).unwrap();
        let first = share(1);
        assert_eq!(*share(2), 1);
        file.as_file().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert_eq!([*share(3), *first], [3, 1]);
        assert_eq!(*share(4), 4);
    }
}
