//! Penfold's two Windows backends.
//!
//! Every decision is made in [`plan`], which builds and is tested on every system. `sys` wraps each
//! Windows object in an owning type and holds all of the crate's `unsafe`. The rest joins the two.

pub mod plan;
#[cfg(windows)]
pub mod sys;
