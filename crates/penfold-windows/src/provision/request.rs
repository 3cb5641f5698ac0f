//! What the provisioner is asked to do. The request is its command line, which the UAC prompt
//! shows. It names no path, so nothing that a user controls steers where an administrator writes.

use std::ffi::OsString;

use data_encoding::HEXLOWER;

use super::Error;
use crate::plan::elevated::Loopback;

const MOST_ARGUMENTS: usize = 12;
const LONGEST_USER: usize = 512;

/// The SHA-256 of a file.
pub type Digest = [u8; 32];

/// The random part of the name of the pipe that takes an elevated provisioner's report.
pub type Nonce = [u8; 16];

/// What to do with every step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// Inspect it.
    Status,
    /// Apply it, unless it is right.
    Setup,
    /// Undo it.
    Uninstall,
}

impl Verb {
    const ALL: [Self; 3] = [Self::Status, Self::Setup, Self::Uninstall];

    fn name(self) -> &'static str {
        match self {
            Self::Status => "status",
            Self::Setup => "setup",
            Self::Uninstall => "uninstall",
        }
    }
}

/// One call of the provisioner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// What to do.
    pub verb: Verb,
    /// The real user's name or SID. Without it, the caller.
    pub user: Option<String>,
    /// The loopback setting. Without it, the one in force.
    pub loopback: Option<Loopback>,
    /// Whether to print the report in JSON.
    pub json: bool,
    /// The runner that the caller saw before the prompt. Nothing else is installed.
    pub runner: Option<Digest>,
    /// Where the report goes, when this call is the far side of a prompt.
    pub reply_to: Option<Nonce>,
}

impl Request {
    /// A request with no option.
    pub fn new(verb: Verb) -> Self {
        Self {
            verb,
            user: None,
            loopback: None,
            json: false,
            runner: None,
            reply_to: None,
        }
    }

    /// Reads the arguments after the program's name.
    pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Self, Error> {
        let words = arguments.into_iter().take(MOST_ARGUMENTS + 1);
        let words: Result<Vec<_>, _> = words.map(OsString::into_string).collect();
        let words = words.map_err(|_| bad("an argument is not Unicode"))?;
        let mut words = words.iter().map(String::as_str);
        let first = words.next();
        let verb = Verb::ALL
            .into_iter()
            .find(|verb| Some(verb.name()) == first);
        let mut request = Self::new(verb.ok_or_else(|| bad("the first argument is no verb"))?);
        while let Some(option) = words.next() {
            let is_repeated = match option {
                "--json" => std::mem::replace(&mut request.json, true),
                "--user" => request.user.replace(user(words.next())?).is_some(),
                "--loopback" => request.loopback.replace(loopback(words.next())?).is_some(),
                "--runner" => request.runner.replace(hex(words.next())?).is_some(),
                "--reply-to" => request.reply_to.replace(hex(words.next())?).is_some(),
                _ => return Err(bad("an option is unknown")),
            };
            if is_repeated {
                return Err(bad(&format!("{option} is given twice")));
            }
        }
        Ok(request)
    }

    /// The arguments that [`Self::parse`] reads back.
    pub fn arguments(&self) -> Vec<String> {
        let loopback = self.loopback.map(|loopback| match loopback {
            Loopback::High => "high".to_owned(),
            Loopback::All => "all".to_owned(),
        });
        let options = [
            ("--user", self.user.clone()),
            ("--loopback", loopback),
            ("--runner", self.runner.map(|bytes| HEXLOWER.encode(&bytes))),
            (
                "--reply-to",
                self.reply_to.map(|bytes| HEXLOWER.encode(&bytes)),
            ),
        ];
        let mut words = vec![self.verb.name().to_owned()];
        for (option, value) in options {
            words.extend(
                value
                    .into_iter()
                    .flat_map(|value| [option.to_owned(), value]),
            );
        }
        words.extend(self.json.then(|| "--json".to_owned()));
        words
    }
}

/// The name of the pipe that takes a report.
pub fn reply_pipe(nonce: &Nonce) -> String {
    format!(r"\\.\pipe\penfold-report-{}", HEXLOWER.encode(nonce))
}

fn bad(problem: &str) -> Error {
    Error::BadRequest {
        problem: problem.to_owned(),
    }
}

fn user(word: Option<&str>) -> Result<String, Error> {
    let is_a_name =
        |word: &&str| (1..=LONGEST_USER).contains(&word.len()) && !word.contains(char::is_control);
    let name = word.filter(is_a_name).map(str::to_owned);
    name.ok_or_else(|| bad("--user takes a user's name or SID"))
}

fn loopback(word: Option<&str>) -> Result<Loopback, Error> {
    match word {
        Some("high") => Ok(Loopback::High),
        Some("all") => Ok(Loopback::All),
        _ => Err(bad("--loopback takes high or all")),
    }
}

fn hex<const N: usize>(word: Option<&str>) -> Result<[u8; N], Error> {
    word.and_then(|word| HEXLOWER.decode(word.as_bytes()).ok()?.try_into().ok())
        .ok_or_else(|| bad(&format!("an option takes {} hex digits", 2 * N)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(words: &[impl AsRef<str>]) -> Result<Request, Error> {
        Request::parse(words.iter().map(|word| word.as_ref().into()))
    }

    fn full() -> Request {
        Request {
            verb: Verb::Setup,
            user: Some(r"CORP\Zoë O'Neil".to_owned()),
            loopback: Some(Loopback::All),
            json: true,
            runner: Some([7; 32]),
            reply_to: Some([9; 16]),
        }
    }

    #[test]
    fn a_request_survives_its_command_line() {
        for request in [full(), Request::new(Verb::Uninstall)] {
            assert_eq!(parse(&request.arguments()).unwrap(), request);
        }
    }

    #[test]
    fn each_bad_request_names_its_problem() {
        let cases: [(&[&str], &str); 7] = [
            (&[], "no verb"),
            (&["install"], "no verb"),
            (&["setup", "--folder", r"C:\x"], "unknown"),
            (&["setup", "--user"], "name or SID"),
            (&["setup", "--user", "a\nb"], "name or SID"),
            (&["setup", "--json", "--json"], "twice"),
            (&["setup", "--reply-to", r"..\..\C:\file"], "32 hex digits"),
        ];
        for (words, problem) in cases {
            let message = parse(words).unwrap_err().to_string();
            assert!(message.contains(problem), "{words:?}: {message}");
        }
    }

    #[test]
    fn a_mutated_request_is_refused_or_means_exactly_its_words() {
        let mut random = fastrand::Rng::with_seed(1);
        let (valid, mut accepted) = (full().arguments(), 0);
        for _ in 0..20_000 {
            let mut words = valid.clone();
            for _ in 0..random.usize(1..4) {
                let (at, other) = (random.usize(..words.len()), random.usize(..words.len()));
                match random.u8(..5) {
                    0 => drop(words.remove(at)),
                    1 => words.swap(at, other),
                    2 => words.insert(at, words[other].clone()),
                    3 => words[at].push(random.char(..)),
                    _ => words[at] = words[at].repeat(random.usize(..100)),
                }
            }
            if let Ok(request) = parse(&words) {
                accepted += 1;
                let mut again = request.arguments();
                again.sort();
                words.sort();
                assert_eq!(again, words);
            }
        }
        assert!((100..10_000).contains(&accepted), "{accepted}");
    }
}
