//! The loopback rule and the proxy, against listeners of this test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::thread;

use crate::*;

/// Answers each request on a free port of a range, which it returns.
fn serve(mut ports: Range<u16>) -> u16 {
    let listener = ports
        .find_map(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok())
        .unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            lines.take_while(|line| !line.is_empty()).count();
            let _gone = stream.write_all(
                b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\nConnection: close\r\n\r\nserved",
            );
        }
    });
    port
}

#[test]
fn only_high_loopback_ports_are_open_until_setup_opens_the_rest() {
    let Some(rig) = set_up() else { return };
    let (low, high) = (serve(20000..30000), serve(61000..65000));
    let call = |flags: &str, port| probe(&rig, flags, &format!("call tcp:127.0.0.1:{port}"));
    let why = |port| penfold(&rig, "why", &["connect", &format!("127.0.0.1:{port}")]).code;
    call("", high).success();
    assert!(call("", low).stderr.contains("10013"));
    assert_eq!([why(high), why(low)], [0, 1]);
    let flag = format!("--host-port {low}");
    assert_refused(&call(&flag, low), 125, "`penfold setup --loopback all`");

    upkeep(&rig, "setup --loopback all").success();
    upkeep(&rig, "repair").success();
    assert!(call(&flag, low).success().stdout.contains("served"));
    assert!(!rig.allows_connect(&rig.last_token(), "192.0.2.1:443"));
    assert_refused(&call("--publish 49100", low), 125, "to test its filters");
}

#[test]
fn an_allowed_host_is_reached_through_the_proxy_and_a_refusal_is_reported() {
    let Some(rig) = set_up() else { return };
    let [allowed, other] = [(); 2].map(|()| format!("127.0.0.1:{}", serve(20000..30000)));
    let flags = format!("--allow-host {allowed} --explain --report ../report.json");
    let steps = format!(
        "proxy connect tcp:{allowed} + proxy socks tcp:{allowed} + proxy connect tcp:{other}"
    );
    let run = probe(&rig, &flags, &steps);
    assert_eq!(
        (run.code, run.stdout.matches("served").count()),
        (1, 2),
        "{}",
        run.stderr
    );
    assert!(run.stderr.contains("Schannel"));
    assert!(!rig.allows_connect(&rig.last_token(), &allowed));

    let report: serde_json::Value =
        serde_json::from_str(&contents(&rig, "../report.json")).unwrap();
    assert_eq!(report["backend"], TIER[1]);
    assert_eq!(report["denials"][0]["target"], other);
    assert_eq!(
        report["unobserved"],
        serde_json::json!(["read", "write", "connect"])
    );
}
