//! The library, used as a program that embeds it would, with real sandboxes.

#![cfg(target_os = "linux")]
#![cfg(test)]

mod caller;
mod fixture;
mod grants;
mod handles;
mod lifetime;
mod streams;
mod supervisor;
mod sys;
mod threads;
