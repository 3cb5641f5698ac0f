//! The lists of `data/`, as `build.rs` compiled them.

#![allow(dead_code, reason = "each system uses only its own lists")]

/// One table of `data/caches.toml`.
#[derive(Debug)]
pub struct CacheWiring {
    pub name: &'static str,
    pub linux: &'static [&'static str],
    pub windows: &'static [&'static str],
    pub redirect: &'static [(&'static str, &'static str)],
    pub read_through: &'static [(&'static str, &'static str)],
    pub always: &'static [(&'static str, &'static str)],
}

impl CacheWiring {
    const EMPTY: Self = Self {
        name: "",
        linux: &[],
        windows: &[],
        redirect: &[],
        read_through: &[],
        always: &[],
    };
}

include!(concat!(env!("OUT_DIR"), "/data.rs"));
