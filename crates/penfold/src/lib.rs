//! Penfold.
