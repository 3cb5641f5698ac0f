//! The command line and the environment block. Windows passes one string, which the program splits.

use std::ffi::{OsStr, OsString};
use std::iter::repeat_n;
use std::path::Path;

use penfold_policy::Environment;
use serde::{Deserialize, Serialize};

use crate::plan::Refusal;

/// `CreateProcess` takes 32,767 characters, the final NUL among them.
const LONGEST_LINE: usize = 32_766;
const LONGEST_LINE_OF_CMD: usize = 8191;
/// After these, cmd drops one pair of quotes and takes the rest as it is.
const SHELL_FLAGS: [&str; 3] = ["/d", "/s", "/c"];

const QUOTE: u16 = b'"' as u16;
const BACKSLASH: u16 = b'\\' as u16;
const PERCENT: u16 = b'%' as u16;

/// The program and arguments that run a string as cmd would at its prompt.
pub fn shell(script: &OsStr) -> (OsString, Vec<OsString>) {
    let flags = SHELL_FLAGS.into_iter().map(OsString::from);
    ("cmd.exe".into(), flags.chain([script.to_owned()]).collect())
}

/// What `CreateProcess` is given, in UTF-16 with no final NUL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invocation {
    /// The executable's absolute path.
    pub application: Vec<u16>,
    /// The whole command line.
    pub command_line: Vec<u16>,
}

impl Invocation {
    /// Quotes arguments so that the program gets each unchanged. `cmd` runs batch files.
    pub fn new(program: &Path, args: &[OsString], cmd: &Path) -> Result<Self, Refusal> {
        // Windows ignores dots and spaces at the end of a name.
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        let name = name.trim_end_matches(['.', ' ']).to_ascii_lowercase();
        let is_batch = name.ends_with(".bat") || name.ends_with(".cmd");
        let is_shell = name == "cmd.exe"
            && args.len() == SHELL_FLAGS.len() + 1
            && args
                .iter()
                .zip(SHELL_FLAGS)
                .all(|(arg, flag)| arg.eq_ignore_ascii_case(flag));
        let goes_through_cmd = is_batch || is_shell;
        args.iter()
            .try_for_each(|arg| check(arg, goes_through_cmd))?;

        let application = utf16(if is_batch { cmd } else { program });
        let mut line = [&[QUOTE], &application[..], &[QUOTE]].concat();
        if goes_through_cmd {
            let (flags, script) = match is_batch {
                true => (" /e:ON /v:OFF", batch_call(program, args)),
                false => ("", utf16(&args[SHELL_FLAGS.len()])),
            };
            line.extend(utf16(format!("{flags} {} \"", SHELL_FLAGS.join(" "))));
            line.extend(script);
            line.push(QUOTE);
        } else {
            for arg in args {
                line.push(b' '.into());
                line.extend(quote_for_a_program(&utf16(arg)));
            }
        }
        let limit = if goes_through_cmd {
            LONGEST_LINE_OF_CMD
        } else {
            LONGEST_LINE
        };
        if line.len() > limit {
            return Err(Refusal::CommandTooLong {
                length: line.len(),
                limit,
            });
        }
        Ok(Self {
            application,
            command_line: line,
        })
    }
}

fn check(argument: &OsStr, goes_through_cmd: bool) -> Result<(), Refusal> {
    let holds = |bytes: &[u8]| {
        argument
            .as_encoded_bytes()
            .iter()
            .any(|byte| bytes.contains(byte))
    };
    let problem = if holds(b"\0") {
        "it holds a NUL character"
    } else if goes_through_cmd && holds(b"\r\n") {
        "cmd would drop all after the line break; join the lines with &&, or put them in a file"
    } else {
        return Ok(());
    };
    Err(Refusal::BadArgument {
        argument: argument.to_owned(),
        problem,
    })
}

/// The rules of the C runtime and of `CommandLineToArgvW`.
fn quote_for_a_program(argument: &[u16]) -> Vec<u16> {
    let is_plain = |unit: &u16| *unit > u16::from(b' ') && *unit != QUOTE;
    if !argument.is_empty() && argument.iter().all(is_plain) {
        return argument.to_vec();
    }
    enclose(argument, |unit| match unit {
        QUOTE => vec![BACKSLASH, QUOTE],
        other => vec![other],
    })
}

fn batch_call(script: &Path, args: &[OsString]) -> Vec<u16> {
    let words = [script.as_os_str()]
        .into_iter()
        .chain(args.iter().map(OsString::as_os_str));
    let quoted: Vec<Vec<u16>> = words.map(|word| quote_for_cmd(&utf16(word))).collect();
    quoted.join(&u16::from(b' '))
}

/// Cmd knows no `\"`, and expands `%NAME%` even between quotes. A doubled quote keeps it inside
/// the quotes, and the empty substring `%cd:~,%` after each `%` leaves it no name to expand.
fn quote_for_cmd(argument: &[u16]) -> Vec<u16> {
    let is_plain = |unit: &u16| {
        u8::try_from(*unit)
            .is_ok_and(|byte| byte.is_ascii_alphanumeric() || br"-_./:\+*?#$@".contains(&byte))
    };
    if !argument.is_empty() && argument.iter().all(is_plain) {
        return argument.to_vec();
    }
    enclose(argument, |unit| match unit {
        QUOTE => vec![QUOTE, QUOTE],
        PERCENT => utf16("%%cd:~,%"),
        other => vec![other],
    })
}

/// Puts quotes around an argument. Backslashes are halved before a quote, and only there.
fn enclose(argument: &[u16], escape: impl Fn(u16) -> Vec<u16>) -> Vec<u16> {
    let backslashes_before = |end: usize| {
        let count = argument[..end]
            .iter()
            .rev()
            .take_while(|unit| **unit == BACKSLASH)
            .count();
        repeat_n(BACKSLASH, count)
    };
    let mut quoted = vec![QUOTE];
    for (index, &unit) in argument.iter().enumerate() {
        if unit == QUOTE {
            quoted.extend(backslashes_before(index));
        }
        quoted.extend(escape(unit));
    }
    quoted.extend(backslashes_before(argument.len()));
    quoted.push(QUOTE);
    quoted
}

/// `NAME=VALUE` strings in the order that Windows keeps them, each ended by NUL, and one NUL more.
/// See <https://learn.microsoft.com/windows/win32/procthread/changing-environment-variables>.
pub fn environment_block(environment: &Environment) -> Vec<u16> {
    let mut variables: Vec<_> = environment.iter().collect();
    variables.sort_by_cached_key(|(name, _)| utf16(name.to_ascii_uppercase()));
    let mut block = Vec::new();
    for (name, value) in variables {
        block.extend([utf16(name), utf16("="), utf16(value), vec![0]].concat());
    }
    block.resize(block.len().max(1) + 1, 0);
    block
}

/// Text as Windows stores it, with no final NUL.
pub fn utf16(text: impl AsRef<OsStr>) -> Vec<u16> {
    #[cfg(windows)]
    return std::os::windows::ffi::OsStrExt::encode_wide(text.as_ref()).collect();
    #[cfg(not(windows))]
    return text.as_ref().to_string_lossy().encode_utf16().collect();
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(program: &str, args: &[&str]) -> Result<String, Refusal> {
        let args: Vec<OsString> = args.iter().map(OsString::from).collect();
        let invocation = Invocation::new(program.as_ref(), &args, "/cmd.exe".as_ref())?;
        Ok(String::from_utf16(&invocation.command_line).unwrap())
    }

    /// Splits as Microsoft's "Parsing C command-line arguments" describes.
    fn split(line: &str) -> Vec<String> {
        let (mut words, mut word) = (Vec::new(), None::<String>);
        let (mut quoted, mut backslashes) = (false, 0);
        let mut letters = line.chars().chain([' ']).peekable();
        while let Some(letter) = letters.next() {
            if letter == '\\' {
                backslashes += 1;
                continue;
            }
            let count = std::mem::take(&mut backslashes);
            if count > 0 {
                let kept = if letter == '"' { count / 2 } else { count };
                word.get_or_insert_default().push_str(&"\\".repeat(kept));
            }
            match letter {
                ' ' | '\t' if !quoted => words.extend(word.take()),
                '"' if count % 2 == 0 && !(quoted && letters.next_if_eq(&'"').is_some()) => {
                    word.get_or_insert_default();
                    quoted = !quoted;
                }
                other => word.get_or_insert_default().push(other),
            }
        }
        words
    }

    fn random_arguments(random: &mut fastrand::Rng) -> Vec<String> {
        let letters: Vec<char> = "a \t\"\\%&|<>^!(),;=é한".chars().collect();
        let mut word = |_| {
            (0..random.usize(..7))
                .map(|_| letters[random.usize(..letters.len())])
                .collect()
        };
        (0..3).map(&mut word).collect()
    }

    #[test]
    fn a_program_gets_any_argument_unchanged() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let args = random_arguments(&mut random);
            let line = line(
                "/a b.exe",
                &args.iter().map(String::as_str).collect::<Vec<_>>(),
            );
            assert_eq!(split(&line.unwrap())[1..], args);
        }
    }

    #[test]
    fn no_argument_of_a_batch_file_reaches_cmd_as_syntax() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let args = random_arguments(&mut random);
            let line = line(
                "/x.CMD. ",
                &args.iter().map(String::as_str).collect::<Vec<_>>(),
            )
            .unwrap();
            let call = line
                .strip_prefix(r#""/cmd.exe" /e:ON /v:OFF /d /s /c ""#)
                .unwrap();
            let call = call.strip_suffix('"').unwrap();
            assert!(!call.replace("%%cd:~,%", "").contains('%'), "{line}");
            let outside_quotes: String = call.split('"').step_by(2).collect();
            assert!(
                !outside_quotes.contains(|c| "&|<>^!(),;=%".contains(c)),
                "{line}"
            );
            assert_eq!(split(&call.replace("%cd:~,%", ""))[1..], args);
        }
    }

    #[test]
    fn a_shell_string_reaches_cmd_as_it_was_written() {
        let expected = r#""/cmd.exe" /d /s /c "echo "a b" & exit 3""#;
        assert_eq!(
            line("/cmd.exe", &["/d", "/s", "/c", r#"echo "a b" & exit 3"#]).unwrap(),
            expected
        );
    }

    #[test]
    fn what_windows_would_cut_short_is_refused() {
        let is_bad = |result| matches!(result, Err(Refusal::BadArgument { .. }));
        assert!(is_bad(line("/a.exe", &["a\0b"])));
        assert!(is_bad(line("/a.bat", &["a\nb"])));
        assert!(is_bad(line("/cmd.exe", &["/d", "/s", "/c", "a\r\nb"])));
        assert!(line("/a.exe", &["a\nb", &"x".repeat(9000)]).is_ok());
        let is_long = |result| matches!(result, Err(Refusal::CommandTooLong { .. }));
        assert!(is_long(line("/a.bat", &[&"x".repeat(9000)])));
        assert!(is_long(line("/a.exe", &[&"x".repeat(33_000)])));
    }

    #[test]
    fn the_block_is_sorted_without_regard_to_case_and_ends_twice() {
        let environment = Environment::from_iter([("b", "2"), ("C", ""), ("A", "1=1")]);
        assert_eq!(environment_block(&environment), utf16("A=1=1\0b=2\0C=\0\0"));
        assert_eq!(environment_block(&Environment::default()), [0, 0]);
    }
}
