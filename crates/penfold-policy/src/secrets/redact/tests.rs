use super::*;

/// Every login in these texts holds this.
const SECRET: &str = "made-up";

fn copy(format: Format, text: &str) -> Redacted {
    redact(format, text, &Environment::from_iter([("PASSED", "")])).unwrap()
}

/// Each case is a text with a login, and the parts of it that must stay.
const WITH_LOGINS: &[(Format, &str, &[&str])] = &[
    (
        Format::Npmrc,
        "registry = https://me:made-up@a.test/npm/?key=made-up ; made-up",
        &["registry=https://a.test/npm/\n"],
    ),
    (
        Format::Npmrc,
        "registry=https://me:made-up/x@a.test/",
        &["registry=https://hidden-by-penfold.invalid/"],
    ),
    (
        Format::Npmrc,
        "@a:registry=\"https://b.test/made-upToken0123456789/me/\"",
        &["@a:registry=\"https://b.test/hidden/me/\""],
    ),
    (
        Format::Npmrc,
        "//a.test/:_authToken=made-up\r\n_auth=made-up\r\nomit[]=dev\r\nomit[]=peer\r\nignore-scripts\r\nmade-up",
        &["omit[]=dev\nomit[]=peer\nignore-scripts\n"],
    ),
    (
        Format::Npmrc,
        "  # //a.test/:_authToken=made-up\nelectron_mirror=https://c.test/\n@auth:registry=https://d.test",
        &[
            "electron_mirror=https://c.test/",
            "@auth:registry=https://d.test",
        ],
    ),
    (
        Format::Properties,
        "repoPassword = made-\\\n   up\ngpr.key:made-up\norg.gradle.caching=true",
        &["repoPassword=\n", "gpr.key=\n", "org.gradle.caching=true"],
    ),
    (
        Format::Properties,
        "org.gradle.jvmargs=-Xmx2g -Dhttp.proxyPassword=made-up\nname=\\u00e9",
        &["-Xmx2g", "name=\\u00e9"],
    ),
    (
        Format::Bundler,
        "---\nBUNDLE_GEM__FURY__IO: made-up\nBUNDLE_HTTPS://A__TEST/: \"me:made-up\"\nBUNDLE_GEM__TEST: rspec\nBUNDLE_JOBS: 4\nBUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/: https://me:made-up@m.test/",
        &[
            "BUNDLE_GEM__TEST: \"rspec\"",
            "BUNDLE_JOBS: \"4\"",
            "\nBUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/: \"https://m.test/\"",
        ],
    ),
    (
        Format::Yaml,
        "npmScopes:\n  a: {npmRegistryServer: 'https://a.test', npmAuthToken: made-up}\nnpmAuthIdent: >\n  me:made-up",
        &["https://a.test"],
    ),
    (
        Format::Yaml,
        "a.test:\n  users:\n    me:\n      oauth_token: made-up\n  git_protocol: ssh",
        &["a.test", "ssh"],
    ),
    (
        Format::Toml,
        "[registries.a]\nindex = 'sparse+https://a.test/'\ntoken = '''\nmade-up'''",
        &["sparse+https://a.test/"],
    ),
    (
        Format::Toml,
        "[[index]]\nurl = 'https://made-up@a.test/simple'\ndefault = true",
        &["https://a.test/simple", "default = true"],
    ),
    (
        Format::Toml,
        "[mcp_servers.a]\nargs = ['--api-key', 'made-up', 'postgres://me:made-up@db/x']\nenv = {ODD = 'made-up'}",
        &["--api-key", "postgres://db/x"],
    ),
    (
        Format::Toml,
        "# token = \"made-up\"\njobs = 2",
        &["jobs = 2"],
    ),
    (
        Format::Json,
        r#"{"env": {"ANTHROPIC_AUTH_TOKEN": "made-up", "EDITOR": "vi"}} // mine"#,
        &["EDITOR"],
    ),
    (
        Format::Json,
        r#"{"allow": ["Bash(curl -H 'Authorization: Basic made-up' a.test)", "X=ghp_made-up0123456789abcdef"]}"#,
        &["a.test"],
    ),
    (
        Format::Xml,
        "<?xml version='1.0' encoding='utf-16'?><settings xmlns='urn:a'><server><id>a</id><username>made-up</username><password><![CDATA[made-up]]></password><httpHeaders><value>made-up</value></httpHeaders></server><url>https://me:made<!-- -->-up@a.test/?a=1&amp;b=2</url></settings>",
        &[
            "<settings xmlns='urn:a'><server><id>a</id></server><url>https://a.test/?a=1&#38;b=2</url></settings>",
        ],
    ),
    (
        Format::Xml,
        "<!-- <password>made-up</password> --><settings><offline>true</offline></settings>",
        &["<offline>true"],
    ),
    (
        Format::Xml,
        r#"<configuration><packageSources><add key="auth" value="https://me:made-up@a.test/v3"/></packageSources><config><add key="http_proxy.password" value="made-up"/></config><packageSourceCredentials><auth><add key="ClearTextPassword" value="made-up"/></auth></packageSourceCredentials></configuration>"#,
        &[r#"<add key="auth" value="https://a.test/v3"/>"#],
    ),
    (
        Format::Git,
        "[url \"https://made-up@a.test/\"]\n insteadOf = a:\n[http]\n extraHeader = X-Odd: made-up\n proxy = me:made-up@p.test:80\n sslVerify\n[github]\n token = made-up",
        &[
            "[url \"https://a.test/\"]\n\tinsteadOf = \"a:\"",
            "\"p.test:80\"",
            "\tsslVerify\n",
        ],
    ),
    (
        Format::Git,
        "[credential]\n helper =\n helper = \"!f() { echo password=made-up; }; f\"",
        &["helper = \"\"\n\thelper = \"!f()"],
    ),
    (
        Format::Text,
        "[global]\nproxy = me:made-up@p.test:80\nextra-index-url =\n  https://me:made-up@a.test/simple\n  https://b.test",
        &["proxy = p.test:80\nextra-index-url =\n  https://a.test/simple\n  https://b.test"],
    ),
    (
        Format::Text,
        "GOPROXY=https://me:made-up@a.test/go,https://b.test|direct",
        &["GOPROXY=https://a.test/go,https://b.test|direct"],
    ),
];

const WITHOUT_LOGINS: &[(Format, &str)] = &[
    (
        Format::Git,
        "[user]\n signingkey = 0123456789ABCDEF0123456789ABCDEF01234567\n# signingkey = 01\n[url \"ssh://git@a.test/\"]\n insteadOf = https://a.test/\n[url \"git@a.test:\"]\n pushInsteadOf = a:\n[credential \"https://me@a.test\"]\n username = me\n helper = \"!f() { echo password=$(gh auth token); }; f\"\n[alias]\n token = !gh auth token",
    ),
    (
        Format::Toml,
        "[registry]\nglobal-credential-providers = ['cargo:token']\n[registries.a]\ncredential-provider = 'cargo:token'\nindex = 'https://a.test/maven-releases-2024/'",
    ),
    (
        Format::Json,
        r#"{"security": {"auth": {"selectedType": "gemini-api-key"}}, "apiKeyHelper": "~/bin/key", "allow": ["Bash(gh auth token:*)"]}"#,
    ),
    (
        Format::Xml,
        "<settings><server><password>${env.NEXUS}</password></server><apikeys/><url>https://pkgs.dev.azure.com/a/9ee6d478-d288-47f7-aacc-f6e6d082ae6d/_packaging/b</url></settings>",
    ),
    (
        Format::Properties,
        "org.gradle.jvmargs=-Xmx2g -Duser.language=en\nsigning.keyId=ABCD1234",
    ),
    (
        Format::Bundler,
        "---\nBUNDLE_WITHOUT: \"development:test\"\nBUNDLE_BUILD__RUBY___OCI8: --with-a",
    ),
    (
        Format::Yaml,
        "version: \"1\"\naliases:\n  co: pr checkout\n# Nothing else",
    ),
    (
        Format::Text,
        "[global]\nindex-url = https://a.test/simple\nuser = true",
    ),
    (Format::Xml, " \n"),
];

#[test]
fn a_copy_keeps_the_settings_and_no_login() {
    for (format, text, kept) in WITH_LOGINS {
        let redacted = copy(*format, text);
        assert!(redacted.had_a_login, "{text}");
        assert!(!redacted.text.contains(SECRET), "{}", redacted.text);
        for part in *kept {
            assert!(
                redacted.text.contains(part),
                "{part} is not in {}",
                redacted.text
            );
        }
        let again = copy(*format, &redacted.text);
        assert_eq!(again.text, redacted.text);
        assert!(!again.had_a_login, "{}", again.text);
    }
}

#[test]
fn ordinary_settings_are_not_taken_for_logins() {
    for (format, text) in WITHOUT_LOGINS {
        let redacted = copy(*format, text);
        assert!(!redacted.had_a_login, "{text}\nbecame\n{}", redacted.text);
    }
}

#[test]
fn a_login_that_is_a_variable_stays_if_the_command_has_that_variable() {
    let text = "//a.test/:_authToken=${PASSED}\n//b.test/:_authToken=${WITHHELD}\n";
    assert_eq!(
        copy(Format::Npmrc, text).text,
        "//a.test/:_authToken=${PASSED}\n"
    );
}

#[test]
fn a_broken_file_has_no_copy() {
    for format in [
        Format::Json,
        Format::Toml,
        Format::Yaml,
        Format::Xml,
        Format::Git,
        Format::Bundler,
    ] {
        assert!(
            redact(format, "[a = {made-up", &Environment::default()).is_none(),
            "{format:?}"
        );
    }
}

#[test]
fn no_damage_to_a_file_causes_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<char> = "\"'<>=:@/\\\n#;[]{}é ".chars().collect();
    let mut parsed = 0;
    for (format, text, _) in WITH_LOGINS.iter().cycle().take(4000) {
        let mut characters: Vec<char> = text.chars().collect();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..characters.len());
            characters[at] = noise[random.usize(..noise.len())];
        }
        let text: String = characters.into_iter().collect();
        parsed += usize::from(redact(*format, &text, &Environment::default()).is_some());
    }
    assert!(parsed > 1000, "{parsed}");
}
