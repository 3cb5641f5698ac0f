//! Cases for every backend. They run only the probe.

mod advice;
mod agreement;
mod arguments;
mod asking;
mod bad_input;
mod config;
mod declared;
mod environment;
mod exit_codes;
mod explaining;
mod hiding;
mod hook_bodies;
mod lifetime;
mod limits;
mod nesting;
mod network;
mod patterns;
mod placeholders;
mod planted_variables;
mod protecting;
mod secrets;
mod stdio;
mod temp;
mod timeout;
mod upkeep;
mod writing;
