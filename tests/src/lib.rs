//! A harness that runs the real `maestro` binary.
//!
//! Everything here panics where it could return an error, since its callers are tests.

mod admin;
pub mod carriers;
mod catalog;
mod daemon;
mod ledger;
mod others;
pub mod outage;
mod postgres;
mod project;
mod receiver;
mod room;
pub mod script;
mod socket;
mod speech;
mod vendors;

pub use admin::ADMIN_TOKEN;
pub use daemon::{Daemon, http};
pub use maestro_stand_ins::{Answer, Model, PATIENCE, SpeechVendors, in_time, sentence, word};
pub use others::{node, python};
pub use postgres::Postgres;
pub use project::{Output, Project, test_python};
pub use receiver::{Post, Receiver};
pub use room::{Room, Talk};
pub use socket::{Socket, texts};
pub use speech::{Voice, real_time, transcribe};
pub use vendors::{Vendors, serve};

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
