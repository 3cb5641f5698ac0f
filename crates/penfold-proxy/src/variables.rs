//! The variables that send a command's tools to the proxy.

use std::borrow::Cow;
use std::collections::BTreeMap;

use penfold_policy::Environment;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const USER: &str = "penfold";
const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// These get the proxy's URL. `ALL_PROXY` says `http` too, as Python's clients fail on a SOCKS URL
/// unless an extra package is installed.
const URL_VARIABLES: [&str; 11] = [
    // curl, git, pip, uv, Go and most others
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    // Tools whose config files would win over the above
    "CARGO_HTTP_PROXY",
    "npm_config_proxy",
    "npm_config_https_proxy",
    // Yarn 2 and later reads nothing else
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];

/// A variable of the caller whose name ends so names a proxy that is now out of reach.
const URL_ENDINGS: [&str; 8] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "FTP_PROXY",
    "SOCKS_PROXY",
    "NPM_CONFIG_PROXY",
    "PIP_PROXY",
    "YARN_PROXY",
];

/// The command's own servers are reached directly.
const LOOPBACK: &str = "localhost,127.0.0.1,::1,0.0.0.0";
const EXCEPTION_VARIABLES: [&str; 3] = ["NO_PROXY", "no_proxy", "npm_config_noproxy"];
const EXCEPTION_ENDINGS: [&str; 2] = ["NO_PROXY", "NPM_CONFIG_NOPROXY"];

/// Every JVM reads this one, and the others would win over it.
const JAVA_VARIABLE: &str = "JAVA_TOOL_OPTIONS";
const OTHER_JAVA_VARIABLES: [&str; 7] = [
    "_JAVA_OPTIONS",
    "JDK_JAVA_OPTIONS",
    "JAVA_OPTS",
    "MAVEN_OPTS",
    "MAVEN_ARGS",
    "GRADLE_OPTS",
    "SBT_OPTS",
];

/// What to set in a command's `environment` for a proxy at `127.0.0.1:port`.
///
/// The list replaces every variable that names the caller's own proxy, and so its password too.
/// It extends `JAVA_TOOL_OPTIONS` and `GIT_CONFIG_COUNT`, keeping what they held.
pub fn variables(
    environment: &Environment,
    port: u16,
    credential: Option<&str>,
) -> Vec<(String, String)> {
    let login = credential.map_or_else(String::new, |credential| {
        let password = utf8_percent_encode(credential, RESERVED_IN_URLS);
        format!("{USER}:{password}@")
    });
    let url = format!("http://{login}127.0.0.1:{port}");
    let logins = callers_logins(environment);
    let mut result = BTreeMap::new();
    result.extend(replacements(environment, &url, &logins));
    result.extend(URL_VARIABLES.map(|name| (name.to_owned(), url.clone())));
    result.extend(EXCEPTION_VARIABLES.map(|name| (name.to_owned(), LOOPBACK.to_owned())));
    result.insert("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned());
    result.extend(git_config(environment, &url));
    result.extend(java_options(environment, port, credential));
    let without_logins = |(name, value): (String, String)| {
        let value = logins.iter().fold(value, |it, login| it.replace(login, ""));
        (name, value)
    };
    result.into_iter().map(without_logins).collect()
}

fn text<'a>(environment: &'a Environment, name: &str) -> Option<&'a str> {
    environment.get(name)?.to_str()
}

fn pairs(environment: &Environment) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
    let pairs = environment.iter();
    pairs.filter_map(|(name, value)| Some((name.to_str()?, value.to_string_lossy())))
}

fn ends_in(name: &str, endings: &[&str]) -> bool {
    let name = name.to_ascii_uppercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

/// Each `user:password@` in the caller's own proxy variables. No URL parser reads them, since a
/// password must also leave a value that one would reject.
fn callers_logins(environment: &Environment) -> Vec<String> {
    pairs(environment)
        .filter(|(name, _)| ends_in(name, &URL_ENDINGS))
        .filter_map(|(_, value)| {
            let (login, _) = value.rsplit("://").next()?.rsplit_once('@')?;
            login.contains(':').then(|| format!("{login}@"))
        })
        .collect()
}

/// New values for the caller's own proxy variables, and the old value of any that repeats a login.
fn replacements(environment: &Environment, url: &str, logins: &[String]) -> Vec<(String, String)> {
    pairs(environment)
        .filter_map(|(name, value)| {
            // `USE_HTTP_PROXY=false` is a switch of some program's own.
            let is_known = URL_ENDINGS
                .iter()
                .any(|known| name.eq_ignore_ascii_case(known));
            let new = if ends_in(name, &URL_ENDINGS) && (is_known || value.contains([':', '.'])) {
                url.to_owned()
            } else if ends_in(name, &EXCEPTION_ENDINGS) {
                LOOPBACK.to_owned()
            } else {
                logins.iter().find(|login| value.contains(*login))?;
                value.into_owned()
            };
            Some((name.to_owned(), new))
        })
        .collect()
}

/// `http.proxy` in the user's git config would win over `HTTPS_PROXY`.
fn git_config(environment: &Environment, url: &str) -> [(String, String); 3] {
    let count = text(environment, "GIT_CONFIG_COUNT").and_then(|count| count.parse().ok());
    let index = u32::from(count.unwrap_or(0_u16));
    [
        ("GIT_CONFIG_COUNT".to_owned(), (index + 1).to_string()),
        (format!("GIT_CONFIG_KEY_{index}"), "http.proxy".to_owned()),
        (format!("GIT_CONFIG_VALUE_{index}"), url.to_owned()),
    ]
}

/// Java reads no proxy variable, only system properties.
fn java_options(
    environment: &Environment,
    port: u16,
    credential: Option<&str>,
) -> Vec<(String, String)> {
    let kept = |name| text(environment, name).map(without_proxy_properties);
    let mut options = Vec::from_iter(kept(JAVA_VARIABLE).filter(|kept| !kept.is_empty()));
    for scheme in ["http", "https"] {
        options.push(format!("-D{scheme}.proxyHost=127.0.0.1"));
        options.push(format!("-D{scheme}.proxyPort={port}"));
        if let Some(credential) = credential {
            options.push(format!("-D{scheme}.proxyUser={USER}"));
            options.push(format!("-D{scheme}.proxyPassword={credential}"));
        }
    }
    if credential.is_some() {
        // The JDK otherwise refuses to send a password with CONNECT.
        options.push("-Djdk.http.auth.tunneling.disabledSchemes=".to_owned());
    }
    // Maven 3.9 ignores the properties above without this one.
    options.push("-Daether.connector.http.useSystemProperties=true".to_owned());
    let others = OTHER_JAVA_VARIABLES.into_iter().filter_map(|name| {
        let kept = kept(name).filter(|kept| Some(kept.as_str()) != text(environment, name))?;
        Some((name.to_owned(), kept))
    });
    let own = (JAVA_VARIABLE.to_owned(), options.join(" "));
    others.chain([own]).collect()
}

fn without_proxy_properties(options: &str) -> String {
    let mut quote = None;
    let ends_an_option = |c: char| {
        match quote {
            None if c == '"' || c == '\'' => quote = Some(c),
            Some(open) if open == c => quote = None,
            _ => {}
        }
        quote.is_none() && c.is_ascii_whitespace()
    };
    let is_about_a_proxy = |option: &&str| {
        let name = option.trim_start_matches(['"', '\'']).strip_prefix("-D");
        let prefixes = ["http.proxy", "https.proxy", "http.nonProxy", "socksProxy"];
        name.is_some_and(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
    };
    let options = options.split_inclusive(ends_an_option);
    let kept: String = options.filter(|option| !is_about_a_proxy(option)).collect();
    kept.trim_end().to_owned()
}
