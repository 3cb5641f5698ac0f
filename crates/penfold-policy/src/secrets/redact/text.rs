//! Logins inside a value: in URLs, in options and headers, and tokens that are known by sight.

use url::Url;

use crate::data;

/// Stands for a URL whose login cannot be told from the rest. The name never resolves (RFC 2606),
/// so the tool fails where with no URL it would turn to the public registry.
const UNUSABLE_URL: &str = "https://hidden-by-penfold.invalid/";

const SEPARATORS: [char; 9] = [' ', '\t', '\r', '\n', '"', '\'', '`', '<', '>'];

pub fn without_logins(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    // The word before, and the name that the next word is the value of.
    let (mut previous, mut name) = ("", "");
    for piece in text.split_inclusive(SEPARATORS) {
        let word = piece.strip_suffix(SEPARATORS).unwrap_or(piece);
        let separator = &piece[word.len()..];
        match word {
            "" => {}
            "=" | ":" => {
                result += word;
                name = previous;
            }
            "Bearer" => {
                result += word;
                name = "token";
            }
            "Basic" | "basic" | "bearer" | "token" if is_a_logins_name(name) => result += word,
            _ => {
                // These belong to the script or list around the word.
                let bare = word.trim_end_matches([';', ')', ',']);
                result.extend([&word_without_logins(name, bare), &word[bare.len()..]]);
                let is_a_tag = separator == ">" && !word.starts_with('/');
                name = word
                    .strip_suffix([':', '='])
                    .or(is_a_tag.then_some(word))
                    .unwrap_or("");
                previous = word;
            }
        }
        let closes_a_quote = piece == " " && result.ends_with(['"', '\'']);
        if closes_a_quote || matches!(separator, "\n" | "<") {
            name = "";
        }
        result += separator;
    }
    result
}

/// Whether a name marks a login beyond doubt.
pub fn is_a_logins_name(name: &str) -> bool {
    let letters = name.chars().filter(char::is_ascii_alphabetic);
    let letters = letters.collect::<String>().to_ascii_uppercase();
    data::LOGIN_ENDINGS.iter().any(|end| letters.ends_with(end))
}

/// Long, and like nothing that a person would make up for a name.
pub fn looks_random(word: &str) -> bool {
    let has = |test: fn(&u8) -> bool| word.bytes().any(|byte| test(&byte));
    let is_mixed =
        has(u8::is_ascii_digit) && has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
    let is_hex = word
        .bytes()
        .all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let is_one_word = word
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_=+".contains(&byte));
    is_one_word && ((is_mixed && word.len() >= 16) || (is_hex && word.len() >= 32))
}

fn word_without_logins(name: &str, word: &str) -> String {
    let before_a_url = word.split("://").next().unwrap_or(word);
    let (start, value) = word.split_at(before_a_url.find('=').map_or(0, |at| at + 1));
    // A script that fetches a login holds none, and a mask such as `Bash(gh auth token:*)` neither.
    let is_literal = |value: &str| !value.is_empty() && !value.starts_with(['$', '%', '*']);
    if (is_a_logins_name(name) && is_literal(word)) || is_a_token(word) {
        String::new()
    } else if (is_a_logins_name(start) && is_literal(value)) || is_a_token(value) {
        start.to_owned()
    } else if value.contains("://") {
        start.to_owned() + &urls_without_logins(value)
    } else if [name, start.trim_end_matches('=')]
        .iter()
        .any(|it| it.to_ascii_lowercase().ends_with("proxy"))
    {
        // A proxy needs no scheme.
        start.to_owned() + value.rsplit('@').next().unwrap_or(value)
    } else {
        word.to_owned()
    }
}

fn is_a_token(word: &str) -> bool {
    let rest = |start: &&str| word.strip_prefix(start);
    let rest = data::TOKEN_BEGINNINGS.iter().find_map(rest).unwrap_or("");
    rest.len() >= 16 && rest.contains(|c: char| c.is_ascii_digit())
}

/// Go and conda list URLs with commas or bars between them.
fn urls_without_logins(list: &str) -> String {
    let is_a_list =
        list.matches("://").count() > 1 || list.ends_with(",direct") || list.ends_with(",off");
    let ends_one = |c: char| is_a_list && matches!(c, ',' | '|');
    let one = |piece: &str| {
        let url = piece.strip_suffix(ends_one).unwrap_or(piece);
        let scheme = url.split("://").next().unwrap_or(url);
        let before = scheme.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '+');
        match url
            .contains("://")
            .then(|| url_without_login(&url[before.len()..]))
            .flatten()
        {
            Some(clean) => [before, &clean, &piece[url.len()..]].concat(),
            None => piece.to_owned(),
        }
    };
    list.split_inclusive(ends_one).map(one).collect()
}

/// `None` if it holds none. The host stays, as otherwise a private package's name would be looked
/// up in the public registry.
fn url_without_login(text: &str) -> Option<String> {
    let Ok(original) = Url::parse(text) else {
        // The port of `ssh://git@host:path` is a common slip, and no login.
        return (text.contains('@') && !text.contains("://git@")).then(|| UNUSABLE_URL.to_owned());
    };
    let mut url = original.clone();
    let is_a_variable = |part: &str| part.starts_with("$%7B");
    // Over HTTP a name with no password is usually a token. Elsewhere it is an account, as `git`.
    let is_web = url.scheme().contains("http");
    if url
        .password()
        .map_or(is_web && !is_a_variable(url.username()), |it| {
            !is_a_variable(it)
        })
    {
        // These fail only for a URL that can hold no login.
        let _ = url.set_password(None).and(url.set_username(""));
    }
    let is_secret = |key: &str, value: &str| {
        super::names_a_login(key) || key == "sig" || looks_random(value) || is_a_token(value)
    };
    if url
        .query_pairs()
        .any(|(key, value)| is_secret(&key, &value))
    {
        url.set_query(None);
    }
    // Gemfury, Cloudsmith and conda take a token in the path. Azure has its projects' ids there.
    let has_ids = url.path().contains("/_packaging/");
    let is_a_token = |part: &str| is_web && !has_ids && (looks_random(part) || is_a_token(part));
    if original.path().split('/').any(is_a_token) {
        let parts = original.path().split('/');
        let parts: Vec<_> = parts
            .map(|it| if is_a_token(it) { "hidden" } else { it })
            .collect();
        url.set_path(&parts.join("/"));
    }
    (url != original).then(|| url.into())
}
