//! Penfold's linux crate.
