//! Chaining to the caller's own proxy.

use hyper::http::uri::Scheme;

use super::*;

/// `user:p@ss`
const BASIC: &str = "Proxy-Authorization: Basic dXNlcjpwQHNz\r\n";

fn through(scheme: &str, upstream: SocketAddr, hosts: &[&str]) -> Running {
    let url = format!("{scheme}://user:p%40ss@{upstream}/");
    Running::new(config(hosts, &[("ALL_PROXY", &url)]))
}

#[test]
fn a_plain_request_goes_upstream_with_its_login() {
    let upstream = Site::new();
    let proxy = through("http", upstream.address, &["far.test"]);
    assert_holds(&proxy.get("far.test"), "hello");
    assert_holds(&proxy.get("unlisted.test"), "HTTP/1.1 403");
    let expected = format!("GET http://far.test/ HTTP/1.1\r\nHost: far.test\r\n{BASIC}\r\n");
    assert_eq!(upstream.requests(), [expected]);
}

#[test]
fn a_tunnel_keeps_what_the_server_says_first() {
    let upstream = serve(|mut stream| {
        let head = read_head(&mut stream);
        send(&mut stream, format!("HTTP/1.1 200 OK\r\n\r\n{head}"));
    });
    let proxy = through("http", upstream, &["far.test"]);
    let expected = format!("CONNECT far.test:22 HTTP/1.1\r\nHost: far.test:22\r\n{BASIC}\r\n");
    assert_eq!(read_head(&mut proxy.tunnel("far.test:22").1), expected);
    assert_eq!(read_head(&mut proxy.socks("far.test:22").1), expected);
}

#[test]
fn another_gateway_serves_as_an_http_or_socks_upstream() {
    let site = Site::new();
    let host = format!("far.test:{}", site.address.port());
    let mut outer = config(&["far.test", &site.host()], &[]).require_credential("p@ss");
    outer.resolver = |_| fake_resolver("any.loopback.test");
    let outer = Running::new(outer);
    for scheme in ["http", "socks5h"] {
        let inner = through(scheme, outer.address, &["far.test"]);
        assert_eq!(inner.reaches(&host), [true; 3], "{scheme}");
    }
}

#[test]
fn a_name_for_an_internal_address_does_not_go_upstream() {
    let upstream = Site::new();
    let proxy = through("http", upstream.address, &["*.test"]);
    assert_holds(&proxy.get("b.loopback.test"), "loopback address");
    assert!(upstream.requests().is_empty());
    assert_holds(&proxy.get("far.test"), "hello");
}

#[test]
fn an_unreachable_upstream_gives_one_line_without_the_password() {
    let (_held, upstream) = closed_port();
    let proxy = through("http", upstream, &["far.test"]);
    let responses = [proxy.get("far.test"), proxy.tunnel("far.test:443").0];
    assert_eq!(proxy.socks("far.test:443").0, 1);
    let [notice] = proxy.finish().notices.try_into().unwrap();
    assert!(notice.starts_with(&format!("cannot use the upstream proxy {upstream}: ")));
    assert!(notice.ends_with("; check ALL_PROXY") && !notice.contains("user"));
    for response in responses {
        assert_holds(&response, &format!("HTTP/1.1 502 penfold: {notice}\r\n"));
    }
}

#[test]
fn a_rejected_login_is_reported_and_not_asked_of_the_command() {
    let outer = Running::new(config(&[], &[]).require_credential("another"));
    for scheme in ["http", "socks5"] {
        let proxy = through(scheme, outer.address, &["far.test"]);
        assert_holds(&proxy.get("far.test"), "HTTP/1.1 502");
        assert_holds(&proxy.tunnel("far.test:443").0, "HTTP/1.1 502");
        let [notice] = proxy.finish().notices.try_into().unwrap();
        assert_holds(&notice, "valid user name and password");
    }
}

#[test]
fn the_variables_choose_the_upstream() {
    let variables = [
        ("HTTP_PROXY", "plain.test:3128"),
        ("HTTPS_PROXY", ""),
        ("ALL_PROXY", " socks5://all.test\r\n"),
        ("NO_PROXY", "near.test, *.corp.test,x.test 192.0.2.0/24"),
    ];
    let upstreams = config(&[], &variables).upstreams;
    let chosen = |host: &str, scheme| {
        let upstream = upstreams.for_destination(&host.parse().unwrap(), scheme);
        upstream.map_or("none".to_owned(), |upstream| upstream.address.to_string())
    };
    assert_eq!(chosen("far.test:80", Scheme::HTTP), "plain.test:3128");
    assert_eq!(chosen("clear.test:443", Scheme::HTTPS), "all.test:1080");
    for host in "near.test a.near.test a.corp.test 192.0.2.7 localhost [::1]".split(' ') {
        assert_eq!(chosen(&format!("{host}:1"), Scheme::HTTPS), "none");
    }
}

#[test]
fn an_upstream_needs_no_scheme() {
    for url in ["a.test:3128", "a.test:3128/"] {
        let upstreams = config(&[], &[("https_proxy", url)]).upstreams;
        let chosen = upstreams.for_destination(&"b.test:443".parse().unwrap(), Scheme::HTTPS);
        assert_eq!(chosen.unwrap().address.to_string(), "a.test:3128");
    }
}

#[test]
fn an_upstream_may_be_written_in_any_valid_way() {
    for (url, address) in [
        ("HTTP://a.test", "a.test:80"),
        ("http://a.test:/", "a.test:80"),
        ("socks5h://user@[2001:db8::1]", "[2001:db8::1]:1080"),
        ("user:a:b%2F@a.test:3128/path", "a.test:3128"),
    ] {
        let named = crate::callers_proxies(&policy(&[], &[("https_proxy", url)]).environment);
        assert_eq!(named, [("https_proxy", address.parse().unwrap())], "{url}");
    }
}

#[test]
fn an_unusable_upstream_is_refused_without_being_shown() {
    for (url, problem) in [
        ("https://user:secret@a.test", "TLS"),
        ("ftp://user:secret@a.test", "not a proxy's URL"),
        ("http://user:secret@a.test:99999", "port"),
        ("http://secret:1#2@a.test", "percent-encoded"),
        ("http://user:secret@1@a.test", "percent-encoded"),
    ] {
        let error = ProxyConfig::new(&policy(&[], &[("https_proxy", url)])).unwrap_err();
        let message = error.to_string();
        assert_holds(&message, "https_proxy");
        assert_holds(&message, problem);
        assert!(!message.contains("secret"));
    }
}
