//! Python tools and hooks, in supervised worker processes.

mod pool;
mod process;
mod protocol;
mod worker;

pub use pool::Pool;
pub use process::{Launcher, Process, StartFailure, python_command};
pub use protocol::{Ending, FoundTool, ImportError, Inventory, Job};
