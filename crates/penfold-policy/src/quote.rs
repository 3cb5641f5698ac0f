//! Text as one word of a shell's command line.

/// For a POSIX shell. Double quotes carry the apostrophes, since zsh's `rc_quotes` gives `''` a
/// meaning of its own.
pub fn posix(text: &str) -> String {
    if text.is_empty() {
        return "''".to_owned();
    }
    let quoted = text.split('\'').map(|part| match part {
        "" => String::new(),
        part => format!("'{part}'"),
    });
    quoted.collect::<Vec<_>>().join("\"'\"")
}

/// For PowerShell, which takes the typographic single quotes for `'` as well.
pub fn powershell(text: &str) -> String {
    let mut quoted = String::from("'");
    for character in text.chars() {
        if matches!(character, '\'' | '\u{2018}'..='\u{201b}') {
            quoted.push(character);
        }
        quoted.push(character);
    }
    quoted + "'"
}

/// As [`posix`], but with no quotes where none are needed.
pub fn posix_word(text: &str) -> String {
    match is_plain(text, "-_./:") {
        true => text.to_owned(),
        false => posix(text),
    }
}

/// For a person to type into this system's usual shell, with no quotes where none are needed.
pub fn native_word(text: &str) -> String {
    if !cfg!(windows) {
        posix_word(text)
    } else if is_plain(text, r"-_./:\") {
        text.to_owned()
    } else {
        powershell(text)
    }
}

fn is_plain(text: &str, punctuation: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || punctuation.contains(c))
}
