//! Penfold's proxy crate.
