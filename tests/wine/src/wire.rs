//! The messages of `fakes/wire.c`.

use std::ffi::OsStr;
use std::fmt;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use penfold_model::{Ace, Descriptor, Malformed, Sid};

/// Why a call does not succeed.
#[derive(Debug)]
pub enum Refusal {
    /// Windows returns this error.
    Status(u32),
    /// The arguments break a documented rule, or ask for what the machine does not model.
    Misuse(String),
}

impl From<Malformed> for Refusal {
    fn from(error: Malformed) -> Self {
        Self::Misuse(error.to_string())
    }
}

pub type Outcome<T = Vec<Field>> = Result<T, Refusal>;

/// Refuses as Windows does, unless the condition holds.
pub fn ensure(condition: bool, status: u32) -> Outcome<()> {
    condition.then_some(()).ok_or(Refusal::Status(status))
}

/// Fails the test, unless the rule holds.
pub fn require(holds: bool, rule: &str) -> Outcome<()> {
    holds
        .then_some(())
        .ok_or_else(|| Refusal::Misuse(rule.into()))
}

/// One argument or result.
#[derive(Clone, PartialEq, Eq)]
pub struct Field {
    letter: u8,
    bytes: Vec<u8>,
}

impl Field {
    pub const NULL: Self = Self {
        letter: b'0',
        bytes: Vec::new(),
    };

    pub fn number(number: impl Into<u64>) -> Self {
        Self::new(b'q', number.into().to_le_bytes().into())
    }

    pub fn count(count: usize) -> Self {
        Self::number(count as u64)
    }

    pub fn text(text: &str) -> Self {
        let units = text.encode_utf16().chain([0]);
        Self::new(b'w', units.flat_map(u16::to_le_bytes).collect())
    }

    /// A count, and that many texts.
    pub fn texts<'a>(texts: impl IntoIterator<Item = &'a String>) -> Vec<Self> {
        let mut fields: Vec<_> = texts.into_iter().map(|text| Self::text(text)).collect();
        fields.insert(0, Self::count(fields.len()));
        fields
    }

    pub fn bytes(bytes: Vec<u8>) -> Self {
        Self::new(b'b', bytes)
    }

    fn new(letter: u8, bytes: Vec<u8>) -> Self {
        Self { letter, bytes }
    }

    fn as_text(&self) -> String {
        if self.letter == b'a' {
            return String::from_utf8_lossy(&self.bytes).into();
        }
        let units = self.bytes.as_chunks().0.iter().copied();
        String::from_utf16_lossy(&units.map(u16::from_le_bytes).collect::<Vec<_>>())
    }

    fn as_number(&self) -> u64 {
        (self.bytes.first_chunk().copied()).map_or(0, u64::from_le_bytes)
    }

    /// A GUID's first three parts are little-endian.
    fn as_guid(&self) -> u128 {
        let order = [3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15];
        u128::from_be_bytes(order.map(|at| self.bytes[at]))
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn parsed(value: Result<impl fmt::Debug, Malformed>) -> String {
            value.map_or_else(|error| error.to_string(), |value| format!("{value:?}"))
        }
        f.write_str(&match self.letter {
            b'0' => "NULL".into(),
            b'p' => "(password)".into(),
            b'q' => format!("{:#x}", self.as_number()),
            b'a' | b'w' => self.as_text(),
            b'G' => format!("{:032x}", self.as_guid()),
            b'S' => parsed(Sid::from_bytes(&self.bytes)),
            b'A' => parsed(Ace::list_from_bytes(&self.bytes)),
            b'D' => parsed(Descriptor::from_bytes(&self.bytes)),
            _ => format!("({} bytes)", self.bytes.len()),
        })
    }
}

/// The fields of a question that are yet to be read.
#[derive(Clone)]
pub struct Arguments(std::vec::IntoIter<Field>);

impl Arguments {
    pub fn receive(stream: &mut impl Read) -> io::Result<Self> {
        let mut length = [0; 8];
        stream.read_exact(&mut length)?;
        let mut message = vec![0; usize::from_le_bytes(length)];
        stream.read_exact(&mut message)?;
        let (mut fields, mut rest) = (Vec::new(), message.as_slice());
        while let Some(([letter, _, _, _, length @ ..], body)) = rest.split_first_chunk::<8>() {
            let length = u32::from_le_bytes(*length) as usize;
            fields.push(Field::new(*letter, body[..length].into()));
            rest = &body[length.next_multiple_of(8)..];
        }
        Ok(Self(fields.into_iter()))
    }

    pub fn rest(&self) -> &[Field] {
        self.0.as_slice()
    }

    /// Reads a pointer that may be NULL.
    pub fn optional<T>(&mut self, read: fn(&mut Self) -> Outcome<T>) -> Outcome<Option<T>> {
        if self.rest().first() == Some(&Field::NULL) {
            self.0.next();
            return Ok(None);
        }
        read(self).map(Some)
    }

    /// Reads a count, and that many items.
    pub fn list<T>(&mut self, read: fn(&mut Self) -> Outcome<T>) -> Outcome<Vec<T>> {
        (0..self.number()?).map(|_| read(self)).collect()
    }

    fn field(&mut self) -> Outcome<Field> {
        let given = self.0.next().filter(|field| *field != Field::NULL);
        given.ok_or_else(|| Refusal::Misuse("an argument must not be NULL".into()))
    }

    pub fn long(&mut self) -> Outcome<u64> {
        Ok(self.field()?.as_number())
    }

    pub fn number(&mut self) -> Outcome<u32> {
        Ok(u32::try_from(self.long()?).map_err(|_| Malformed("DWORD"))?)
    }

    pub fn flag(&mut self) -> Outcome<bool> {
        Ok(self.long()? != 0)
    }

    pub fn text(&mut self) -> Outcome<String> {
        Ok(self.field()?.as_text())
    }

    pub fn bytes(&mut self) -> Outcome<Vec<u8>> {
        Ok(self.field()?.bytes)
    }

    pub fn path(&mut self) -> Outcome<PathBuf> {
        Ok(OsStr::from_bytes(&self.bytes()?).into())
    }

    pub fn guid(&mut self) -> Outcome<u128> {
        Ok(self.field()?.as_guid())
    }

    pub fn sid(&mut self) -> Outcome<Sid> {
        Ok(Sid::from_bytes(&self.bytes()?)?)
    }

    pub fn descriptor(&mut self) -> Outcome<Descriptor> {
        Ok(Descriptor::from_bytes(&self.bytes()?)?)
    }
}

/// The bytes of an answer.
pub fn answer(status: u32, fields: Vec<Field>) -> Vec<u8> {
    let mut body = Vec::new();
    for field in [Field::number(status)].into_iter().chain(fields) {
        body.extend((field.bytes.len() << 32 | usize::from(field.letter)).to_le_bytes());
        body.extend(field.bytes);
        body.resize(body.len().next_multiple_of(8), 0);
    }
    [body.len().to_le_bytes().into(), body].concat()
}
