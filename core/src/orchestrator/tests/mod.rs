//! The orchestrator against the project in `shop/`, with scripted models and tools.

mod corners;
mod dialogues;
mod harness;
mod invariants;
mod prompts;
mod simulation;
mod transfers;
mod voice;
