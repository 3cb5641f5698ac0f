//! The environment that a command gets with the proxy.

use std::collections::BTreeMap;

use super::*;

fn after(caller: &[(&str, &str)], credential: Option<&str>) -> BTreeMap<String, String> {
    let own = caller
        .iter()
        .map(|&(name, value)| (name.into(), value.into()));
    let set = crate::variables(&policy(&[], caller).environment, 3128, credential);
    own.chain(set).collect()
}

#[test]
fn tools_are_sent_to_the_proxy_for_all_but_loopback() {
    let result = after(
        &[("no_proxy", "corp.test"), ("NPM_CONFIG_NOPROXY", "*")],
        None,
    );
    for name in ["http_proxy", "HTTPS_PROXY", "ALL_PROXY", "CARGO_HTTP_PROXY"] {
        assert_eq!(result[name], "http://127.0.0.1:3128");
    }
    for name in ["no_proxy", "NO_PROXY", "NPM_CONFIG_NOPROXY"] {
        assert_eq!(result[name], "localhost,127.0.0.1,::1,0.0.0.0");
    }
    assert_holds(&result["JAVA_TOOL_OPTIONS"], "-Dhttps.proxyPort=3128");
}

#[test]
fn a_credential_is_encoded_in_the_url() {
    let result = after(&[], Some("a-b/c@d"));
    let url = "http://penfold:a-b%2Fc%40d@127.0.0.1:3128";
    assert_eq!(result["HTTPS_PROXY"], url);
}

#[test]
fn no_copy_of_the_upstream_password_is_left() {
    let url = "http://me:made-up@corp.test:8080";
    let java = "-Xmx1g -Dhttps.proxyPassword='made-up too' -Dname=\"a  b\" \"-Dhttp.proxyUser=me\"";
    let names = "HTTPS_PROXY Http_Proxy ftp_proxy PIP_PROXY NPM_CONFIG_PROXY MY_MIRROR";
    let mut caller: Vec<_> = names.split(' ').map(|name| (name, url)).collect();
    caller.extend([("JAVA_TOOL_OPTIONS", java), ("MAVEN_OPTS", java)]);
    let repeated = format!("-Dhttp.proxyPort=1 -Dmirror={url}");
    caller.push(("GRADLE_OPTS", &repeated));
    caller.push(("API_PROXY", "http://localhost:3000"));
    let result = after(&caller, None);
    for (name, value) in &result {
        assert!(!value.contains("made-up"), "{name}={value}");
    }
    assert_eq!(result["MAVEN_OPTS"], "-Xmx1g -Dname=\"a  b\"");
    assert!(result["JAVA_TOOL_OPTIONS"].starts_with("-Xmx1g -Dname=\"a  b\" -Dhttp.proxyHost="));
    assert_eq!(result["API_PROXY"], "http://localhost:3000");
}

#[test]
fn git_entries_of_the_caller_are_kept() {
    let caller = [("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", "a.b")];
    let result = after(&caller, None);
    let names = ["GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_0", "GIT_CONFIG_KEY_1"];
    assert_eq!(names.map(|name| &result[name]), ["2", "a.b", "http.proxy"]);
}
