//! Short ways to write a list of arguments.

use std::ffi::OsString;
use std::path::PathBuf;

/// Text is split at white space. A path, a number and each item of a list are one word. A tuple
/// joins its parts.
pub trait Words {
    fn words(&self) -> Vec<OsString>;

    fn texts(&self) -> Vec<String> {
        let words = self.words();
        words
            .iter()
            .map(|word| word.display().to_string())
            .collect()
    }
}

impl Words for str {
    fn words(&self) -> Vec<OsString> {
        self.split_whitespace().map(Into::into).collect()
    }
}

impl Words for String {
    fn words(&self) -> Vec<OsString> {
        self.as_str().words()
    }
}

impl Words for PathBuf {
    fn words(&self) -> Vec<OsString> {
        vec![self.into()]
    }
}

impl Words for u16 {
    fn words(&self) -> Vec<OsString> {
        self.to_string().words()
    }
}

impl<T: Into<OsString> + Clone> Words for [T] {
    fn words(&self) -> Vec<OsString> {
        self.iter().cloned().map(Into::into).collect()
    }
}

impl<T: Into<OsString> + Clone, const N: usize> Words for [T; N] {
    fn words(&self) -> Vec<OsString> {
        self.as_slice().words()
    }
}

impl<T: Into<OsString> + Clone> Words for Vec<T> {
    fn words(&self) -> Vec<OsString> {
        self.as_slice().words()
    }
}

impl<T: Words + ?Sized> Words for &T {
    fn words(&self) -> Vec<OsString> {
        T::words(self)
    }
}

macro_rules! join {
    ($($part:ident $index:tt),*) => {
        impl<$($part: Words),*> Words for ($($part),*) {
            fn words(&self) -> Vec<OsString> {
                [$(self.$index.words()),*].concat()
            }
        }
    };
}
join!(A 0, B 1);
join!(A 0, B 1, C 2);
join!(A 0, B 1, C 2, D 3);
