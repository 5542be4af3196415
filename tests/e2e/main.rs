//! End-to-end tests, all in one binary because linking is slow.

mod admission;
mod bank;
mod commands;
mod corpus;
mod examples;
mod failures;
mod hooks;
mod limits;
mod project_tests;
mod providers;
mod references;
mod rest;
mod stopping;
mod store;
mod tools;
mod twilio;
mod websocket;
