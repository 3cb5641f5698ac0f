//! Cases that need Linux, its shells or real tools.

mod caches;
mod git;
mod host_changes;
mod inheritance;
mod isolation;
mod links;
mod old_kernels;
mod signals;
mod surroundings;
mod terminal;
mod tmp;
mod workloads;
