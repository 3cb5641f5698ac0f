//! Penfold's windows crate.
