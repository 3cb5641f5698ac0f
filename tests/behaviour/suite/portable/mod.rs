//! Cases for every backend. They run only the probe.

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
mod lifetime;
mod nesting;
mod network;
mod placeholders;
mod protecting;
mod secrets;
mod stdio;
mod temp;
mod timeout;
mod upkeep;
mod writing;
