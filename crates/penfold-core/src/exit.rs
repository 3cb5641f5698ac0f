//! How a command ended.

/// How the command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exit {
    /// It exited. Windows uses all 32 bits.
    Code(u32),
    /// A signal ended it, on a system that has signals.
    Signal(u32),
    /// Its time ran out.
    TimedOut,
}

impl Exit {
    /// The status that `penfold run` exits with.
    pub fn code(self) -> u32 {
        match self {
            Self::Code(code) => code,
            Self::Signal(number) => 128 + number,
            Self::TimedOut => 124,
        }
    }

    /// Whether the command exited with 0.
    pub fn success(self) -> bool {
        self == Self::Code(0)
    }
}
