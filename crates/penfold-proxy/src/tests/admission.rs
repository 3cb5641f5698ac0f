//! Who may use the proxy, and to reach what.

use super::*;

#[test]
fn only_a_listed_destination_is_reached() {
    let (listed, other) = (Site::new(), Site::new());
    let proxy = Running::allowing(&[&listed.host()]);
    assert_eq!(proxy.reaches(&listed.host()), [true; 3]);
    assert_eq!(proxy.reaches(&other.host()), [false; 3]);
    assert_eq!((listed.requests().len(), other.requests().len()), (3, 0));
    let [denial] = proxy.finish().denials.try_into().unwrap();
    assert_eq!(denial.target, other.host());
}

#[test]
fn a_refusal_names_the_flag_and_resolves_nothing() {
    let proxy = Running::allowing(&["listed.test"]);
    let line = "penfold: denied connect unlisted.test:443: the network is closed by default; \
        allow it with --allow-host unlisted.test:443";
    let (response, _) = proxy.tunnel("Unlisted.TEST.:443");
    assert!(response.starts_with(&format!("HTTP/1.1 403 {line}\r\n")));
    assert!(response.ends_with(&format!("\r\n\r\n{line}\n")));
    assert_holds(&proxy.get("unlisted.test"), "--allow-host unlisted.test:80");
    assert_eq!(proxy.socks("unlisted.test:443").0, 2);
    assert_eq!(lookups_of("unlisted.test"), 0);

    assert_holds(&proxy.get("listed.test"), "cannot resolve listed.test");
    assert_eq!(lookups_of("listed.test"), 1);
}

#[test]
fn a_name_for_an_internal_address_needs_that_address_listed() {
    let site = Site::new();
    for name in ["a.loopback.test", "a.mapped.test"] {
        let host = format!("{name}:{}", site.address.port());
        let before = site.requests().len();
        let proxy = Running::allowing(&[name]);
        assert_eq!(proxy.reaches(&host), [false; 3]);
        assert_eq!(site.requests().len(), before);
        let [denial] = proxy.finish().denials.try_into().unwrap();
        assert_holds(&denial.reason, "loopback address 127.0.0.1");

        let [_, suggested] = denial.allow_with[0].arguments().try_into().unwrap();
        let proxy = Running::allowing(&[name, &suggested]);
        assert_eq!(proxy.reaches(&host), [true; 3]);
    }
}

#[test]
fn a_name_is_resolved_once_for_both_the_check_and_the_connection() {
    let site = Site::new();
    let proxy = Running::allowing(&["*.loopback.test", &site.host()]);
    let host = format!("once.loopback.test:{}", site.address.port());
    assert!(proxy.get(&host).ends_with("hello"));
    assert_eq!(lookups_of("once.loopback.test"), 1);
}

#[test]
fn every_request_on_a_kept_alive_connection_is_checked() {
    let (first, second, other) = (Site::new(), Site::new(), Site::new());
    let proxy = Running::allowing(&[&first.host(), &second.host()]);
    let mut stream = connect(proxy.address);
    let visits = [(&first, 200), (&other, 403), (&second, 200), (&first, 200)];
    send(
        &mut stream,
        visits.map(|(site, _)| get(&site.host())).concat(),
    );
    for (_, status) in visits {
        assert_holds(&read_message(&mut stream), &format!("HTTP/1.1 {status}"));
    }
    let counts = [first, second, other].map(|site| site.requests().len());
    assert_eq!(counts, [2, 1, 0]);
}

#[test]
fn a_listed_host_before_an_at_sign_admits_nothing() {
    let (listed, other) = (Site::new(), Site::new());
    let proxy = Running::allowing(&[&listed.host()]);
    let host = format!("{}@{}", listed.host(), other.host());
    assert_holds(&proxy.get(&host), "HTTP/1.1 403");
    assert_holds(&proxy.tunnel(&host).0, "HTTP/1.1 403");
    assert!(other.requests().is_empty());
}

#[test]
fn a_bad_request_is_told_its_fault() {
    let proxy = Running::allowing(&["a.test"]);
    for (line, fault) in [
        ("GET /", "absolute http:// URL"),
        ("GET https://a.test/", "CONNECT HOST:PORT"),
        ("GET http://a.test:99999/", "1 to 65535"),
        ("CONNECT a.test", "add the port"),
        ("CONNECT a..test:1", "name such as"),
    ] {
        let (response, _) = proxy.ask(&format!("{line} HTTP/1.1\r\n\r\n"));
        assert_holds(&response, "HTTP/1.1 400");
        assert_holds(&response, fault);
    }
    assert_eq!(proxy.socks("a..test:1").0, 8);
}

#[test]
fn a_head_past_the_limit_is_refused() {
    let site = Site::new();
    let proxy = Running::allowing(&[&site.host()]);
    let start = format!("GET http://{}/ HTTP/1.1\r\nPadding: ", site.host());
    let padding = "x".repeat(crate::limits::HEAD_BYTES - start.len());
    assert_holds(&proxy.ask(&format!("{start}{padding}")).0, "HTTP/1.1 431");
    assert!(site.requests().is_empty());
    let fitting = format!("{start}{}\r\n\r\n", &padding[4..]);
    assert_holds(&proxy.ask(&fitting).0, "HTTP/1.1 200");
}

#[test]
fn a_required_credential_gates_http() {
    let site = Site::new();
    let proxy = Running::new(config(&[&site.host()], &[]).require_credential("made-up"));
    let ask = |login: &str| {
        let login = data_encoding::BASE64.encode(login.as_bytes());
        let header = format!("\r\nProxy-Authorization: Basic {login}\r\n\r\n");
        proxy.ask(&get(&site.host()).replace("\r\n\r\n", &header)).0
    };
    assert_holds(&proxy.get(&site.host()), "Proxy-Authenticate: Basic");
    assert_holds(&proxy.tunnel("unlisted.test:1").0, "HTTP/1.1 407");
    assert_holds(&ask("penfold:made-u"), "HTTP/1.1 407");
    assert!(site.requests().is_empty());
    assert_holds(&ask("penfold:made-up"), "HTTP/1.1 200");
    assert!(!site.requests()[0].contains("Authorization"));
    assert!(proxy.finish().denials.is_empty());
}

#[test]
fn a_required_credential_gates_socks() {
    let site = Site::new();
    let proxy = Running::new(config(&[&site.host()], &[]).require_credential("made-up"));
    let answer = |handshake: &[u8], length| {
        let mut stream = connect(proxy.address);
        send(&mut stream, handshake);
        read_bytes(&mut stream, length)
    };
    assert_eq!(answer(b"\x05\x01\x00", 2), [5, 0xff]);
    assert_eq!(answer(b"\x05\x01\x02\x01\x01u\x04made", 4), [5, 2, 1, 1]);
    let login = b"\x05\x02\x00\x02\x01\x01u\x07made-up";
    let handshake = [login, &socks_request(&site.host())[..]].concat();
    assert_eq!(answer(&handshake, 6), [5, 2, 1, 0, 5, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_never_finishes_its_handshake_is_dropped() {
    let proxy = Arc::new(crate::proxy::Proxy::new(config(&[], &[]), Arc::default()));
    for start in ["", "\x05\x01", "CONNECT a.test:1 HTTP/1.1\r\n"] {
        let (listener, address) = listen();
        let mut client = connect(address);
        send(&mut client, start);
        let (accepted, _) = listener.accept().unwrap();
        accepted.set_nonblocking(true).unwrap();
        let serving = crate::server::serve(
            Arc::clone(&proxy),
            accepted.try_into().unwrap(),
            proxy.flush_guard(),
        );
        let ended = tokio::time::timeout(3 * crate::limits::HANDSHAKE, serving).await;
        assert!(matches!(ended, Ok(Err(_))), "{start:?}");
    }
}
