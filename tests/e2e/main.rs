//! End-to-end tests, all in one binary because linking is slow.

mod admission;
mod bank;
mod commands;
mod failures;
mod limits;
mod rest;
mod stopping;
mod twilio;
mod websocket;
