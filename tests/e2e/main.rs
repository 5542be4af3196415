//! End-to-end tests, all in one binary because linking is slow.

mod admission;
mod bad_lines;
mod bank;
mod carriers;
mod commands;
mod corpus;
mod end_webhook;
mod examples;
mod failures;
mod hooks;
mod limits;
mod measuring;
mod project_tests;
mod providers;
mod references;
mod rest;
mod slack;
mod stopping;
mod store;
mod tools;
mod turns;
mod twilio;
mod web;
mod websocket;
