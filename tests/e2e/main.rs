//! End-to-end tests, all in one binary because linking is slow.

mod admission;
mod bank;
mod commands;
mod failures;
mod limits;
mod project_tests;
mod rest;
mod stopping;
mod twilio;
mod websocket;
