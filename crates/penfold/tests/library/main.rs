//! The library, used as a program that embeds it would, with real sandboxes.

#![cfg(target_os = "linux")]
#![cfg(test)]

mod allocation;
mod caller;
mod fixture;
mod grants;
mod lifetime;
mod streams;
mod sys;
mod threads;
