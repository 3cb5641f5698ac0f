//! What becomes of a plain HTTP request and its response.

use std::net::Shutdown;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

/// What a site receives of a request, in which `HOST` stands for the site.
fn forwarded(request: &str) -> String {
    let site = Site::new();
    let proxy = Running::allowing(&[&site.host()]);
    let (response, _) = proxy.ask(&request.replace("HOST", &site.host()));
    assert_holds(&response, "hello");
    let [request] = site.requests().try_into().unwrap();
    request.replace(&site.host(), "HOST")
}

#[test]
fn the_host_header_is_the_checked_host() {
    assert_eq!(
        forwarded("GET http://u:p@HOST/a?b HTTP/1.1\r\nHost: one.test\r\nHost: two.test\r\n\r\n"),
        "GET /a?b HTTP/1.1\r\nHost: HOST\r\n\r\n"
    );
    assert_eq!(
        forwarded("GET http://HOST?b HTTP/1.0\r\nConnection: host\r\n\r\n"),
        "GET /?b HTTP/1.1\r\nHost: HOST\r\n\r\n"
    );
}

#[test]
fn hop_by_hop_headers_stop_at_the_proxy() {
    let request = forwarded(
        "GET http://HOST/ HTTP/1.1\r\nConnection: keep-alive, X-Hop\r\nX-Hop: 1\r\nTE: trailers\r\n\
         Proxy-Connection: keep-alive\r\nUpgrade: h2c\r\nx-odd-CASE: kept\r\n\r\n",
    );
    assert_eq!(
        request,
        "GET / HTTP/1.1\r\nx-odd-CASE: kept\r\nHost: HOST\r\n\r\n"
    );

    let site = Site::answering(
        "HTTP/1.1 404 Gone Fishing\r\nConnection: X-Hop\r\nX-Hop: 1\r\nKeep-Alive: timeout=5\r\n\
         Content-Length: 2\r\n\r\nno",
    );
    let response = Running::allowing(&[&site.host()]).get(&site.host());
    assert_eq!(
        response,
        "HTTP/1.1 404 Gone Fishing\r\nContent-Length: 2\r\n\r\nno"
    );
}

#[test]
fn a_body_arrives_with_one_framing() {
    let sized = forwarded("POST http://HOST/ HTTP/1.1\r\nContent-Length: 3\r\n\r\nabc");
    assert!(sized.ends_with("\r\n\r\nabc"), "{sized}");
    let both = forwarded(
        "POST http://HOST/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n\
         3\r\nabc\r\n0\r\n\r\n",
    );
    assert!(both.ends_with("\r\n\r\n3\r\nabc\r\n0\r\n\r\n"), "{both}");
    assert!(!both.contains("Content-Length"), "{both}");
}

#[test]
fn a_connection_to_the_server_is_reused() {
    static CONNECTIONS: AtomicUsize = AtomicUsize::new(0);
    let server = serve(|mut stream| {
        CONNECTIONS.fetch_add(1, Ordering::SeqCst);
        while !read_head(&mut stream).is_empty() {
            send(&mut stream, "HTTP/1.1 204 No Content\r\n\r\n");
        }
    });
    let proxy = Running::allowing(&[&server.to_string()]);
    let mut stream = connect(proxy.address);
    for _ in 0..5 {
        send(&mut stream, get(&server.to_string()));
        assert_holds(&read_head(&mut stream), "204");
    }
    assert_eq!(CONNECTIONS.load(Ordering::SeqCst), 1);
}

#[test]
fn a_server_that_closes_after_each_response_leaves_the_client_connected() {
    let server = serve(|mut stream| {
        read_head(&mut stream);
        send(&mut stream, "HTTP/1.0 200 OK\r\n\r\nold");
    });
    let proxy = Running::allowing(&[&server.to_string()]);
    let mut stream = connect(proxy.address);
    for _ in 0..20 {
        send(&mut stream, get(&server.to_string()));
        assert_holds(&read_message(&mut stream), "3\r\nold\r\n0\r\n\r\n");
    }
}

#[test]
fn a_response_that_is_cut_short_does_not_look_complete() {
    let server = serve(|mut stream| {
        read_head(&mut stream);
        let head = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
        send(&mut stream, format!("{head}4\r\npart\r\n"));
    });
    let response = Running::allowing(&[&server.to_string()]).get(&server.to_string());
    assert!(!response.ends_with("0\r\n\r\n"), "{response}");
}

#[test]
fn a_client_that_has_closed_its_sending_side_gets_its_response() {
    let site = Site::new();
    let proxy = Running::allowing(&[&site.host()]);
    let mut stream = connect(proxy.address);
    send(&mut stream, get(&site.host()));
    stream.shutdown(Shutdown::Write).unwrap();
    assert_holds(&read_message(&mut stream), "hello");
}

#[test]
fn a_large_head_and_body_arrive_on_each_of_many_connections() {
    let text = "0123456789".repeat(4000);
    let response =
        format!("HTTP/1.1 200 OK\r\nLarge: {text}\r\nContent-Length: 40000\r\n\r\n{text}");
    let site = Site::answering(response.clone().leak());
    let proxy = Running::allowing(&[&site.host()]);
    let open: Vec<_> = (0..8).map(|_| proxy.ask(&get(&site.host()))).collect();
    assert!(open.iter().all(|(received, _)| *received == response));
}

#[test]
fn a_server_that_is_down_is_no_denial() {
    let (_held, address) = closed_port();
    let host = address.to_string();
    let proxy = Running::allowing(&[&host]);
    let line = format!("HTTP/1.1 502 penfold: cannot connect to {host}");
    assert_holds(&proxy.get(&host), &line);
    assert_holds(&proxy.tunnel(&host).0, &line);
    assert_eq!(proxy.socks(&host).0, 5);
    assert!(proxy.finish().denials.is_empty());
}

#[test]
fn a_request_that_its_client_has_given_up_frees_the_server() {
    let (listener, site) = listen();
    let proxy = Running::allowing(&[&site.to_string()]);
    let mut client = connect(proxy.address);
    send(&mut client, get(&site.to_string()));
    let (mut silent, _) = listener.accept().unwrap();
    read_head(&mut silent);
    drop(client);
    silent
        .set_read_timeout(Some(crate::limits::HALF_CLOSED * 6))
        .unwrap();
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_websocket_carries_bytes_both_ways() {
    const AGREED: &str =
        "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    let server = serve(|mut stream| {
        assert_holds(&read_head(&mut stream), "Upgrade: websocket");
        send(&mut stream, format!("{AGREED}early"));
        echo(stream);
    });
    let proxy = Running::allowing(&[&server.to_string()]);
    let mut stream = connect(proxy.address);
    let asks = "Connection: Upgrade\r\nUpgrade: WebSocket\r\n\r\n";
    send(
        &mut stream,
        format!("GET http://{server}/ HTTP/1.1\r\n{asks}"),
    );
    assert_eq!(read_head(&mut stream), AGREED);
    send(&mut stream, "later");
    assert_eq!(read_bytes(&mut stream, 10), b"earlylater");
}

#[test]
fn a_response_that_clients_accept_is_passed_on() {
    let many = "Set-Cookie: a=b\r\n".repeat(120);
    for headers in ["X-A: one\r\n two\r\n", "X-A : b\r\n", &many] {
        let response = format!("HTTP/1.1 200 OK\r\n{headers}Content-Length: 5\r\n\r\nhello");
        let site = Site::answering(response.leak());
        assert_holds(
            &Running::allowing(&[&site.host()]).get(&site.host()),
            "hello",
        );
    }
}

#[test]
fn no_other_change_of_protocol_is_passed_on() {
    let site = Site::answering(
        "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n",
    );
    let proxy = Running::allowing(&[&site.host()]);
    for asks in ["", "Connection: Upgrade\r\nUpgrade: websocket\r\n"] {
        let mut stream = connect(proxy.address);
        send(
            &mut stream,
            format!("GET http://{}/ HTTP/1.1\r\n{asks}\r\n", site.host()),
        );
        assert_holds(&read_head(&mut stream), "502 penfold");
    }
}
