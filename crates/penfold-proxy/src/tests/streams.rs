//! Tunnels and relays as streams of bytes, and the gateway's own life.

use std::net::Shutdown;
use std::sync::mpsc;

use super::*;

fn relay_to(targets: &[SocketAddr]) -> Running {
    let (listener, address) = listen();
    let gateway = Gateway::builder().relay(listener, targets.to_vec());
    let gateway = gateway.start().unwrap();
    Running { address, gateway }
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Sends while it receives, closes its sending side, and reads to the end.
fn round_trip(stream: &TcpStream, bytes: &[u8]) -> Vec<u8> {
    let mut received = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            (&*stream).write_all(bytes).unwrap();
            stream.shutdown(Shutdown::Write).unwrap();
        });
        (&*stream).read_to_end(&mut received).unwrap();
    });
    received
}

#[test]
fn streams_stay_apart_and_whole_while_others_stall_or_break() {
    let server = serve(echo).to_string();
    let proxy = Running::allowing(&[&server]);
    let stall = || {
        let (_, mut stream) = proxy.tunnel(&server);
        let patience = Duration::from_millis(50);
        stream.set_write_timeout(Some(patience)).unwrap();
        while stream.write(&[0xee; 64 * 1024]).is_ok() {}
        stream
    };
    drop(stall());
    let _stalled = stall();
    thread::scope(|scope| {
        for seed in 0..24 {
            let (_, stream) = proxy.tunnel(&server);
            let bytes = noise(seed, 2 << 20);
            scope.spawn(move || assert!(round_trip(&stream, &bytes) == bytes));
        }
    });
}

#[test]
fn bytes_sent_along_with_the_handshake_are_kept() {
    let server = serve(echo).to_string();
    let proxy = Running::allowing(&[&server]);
    let (head, stream) = proxy.ask(&format!("CONNECT {server} HTTP/1.0\r\n\r\nearly"));
    assert_holds(&head, " 200 ");
    assert_eq!(round_trip(&stream, b" late"), b"early late");

    let handshake = [&[5, 1, 0], &socks_request(&server)[..], b"early"].concat();
    assert!(round_trip(&connect(proxy.address), &handshake).ends_with(b"\0early"));
}

#[test]
fn a_server_that_has_closed_its_sending_side_still_receives() {
    let (listener, server) = listen();
    let proxy = Running::allowing(&[&server.to_string()]);
    let (_, mut client) = proxy.tunnel(&server.to_string());
    let (mut accepted, _) = listener.accept().unwrap();
    accepted.shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.read(&mut [0]).unwrap(), 0);
    send(&mut client, "after");
    assert_eq!(read_bytes(&mut accepted, 5), b"after");
}

#[test]
fn a_reset_is_passed_on_as_a_reset() {
    let (listener, server) = listen();
    let proxy = Running::allowing(&[&server.to_string()]);
    let (_, mut client) = proxy.tunnel(&server.to_string());
    let accepted = socket2::Socket::from(listener.accept().unwrap().0);
    accepted.set_linger(Some(Duration::ZERO)).unwrap();
    drop(accepted);
    let error = client.read(&mut [0]).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
}

#[test]
fn a_relay_takes_the_first_target_that_answers() {
    let (_held, closed) = closed_port();
    let relay = relay_to(&[closed, serve(echo)]);
    assert_eq!(round_trip(&connect(relay.address), b"ping"), b"ping");
    assert!(relay.finish().notices.is_empty());
}

#[test]
fn a_relay_with_no_server_behind_it_says_so() {
    let (_held, closed) = closed_port();
    let relay = relay_to(&[closed]);
    // The reset may come before `connect` has returned.
    let read = TcpStream::connect(relay.address).and_then(|mut stream| stream.read(&mut [0]));
    assert!(read.is_err());
    let [notice] = relay.finish().notices.try_into().unwrap();
    assert_holds(&notice, &format!("cannot reach {closed}"));
}

#[test]
fn a_relay_connects_with_the_sockets_that_it_is_given() {
    let ((listener, address), server) = (listen(), serve(echo));
    let (asked, log) = mpsc::channel();
    let sockets = move |target| {
        asked.send(target).unwrap();
        crate::dial::own_socket(target)
    };
    let gateway = Gateway::builder().relay_with(listener, vec![server], sockets);
    let _gateway = gateway.start().unwrap();
    assert_eq!(round_trip(&connect(address), b"ping"), b"ping");
    assert_eq!(log.try_iter().collect::<Vec<_>>(), [server]);
}

#[test]
fn what_the_command_sent_last_is_delivered() {
    for _ in 0..50 {
        let (listener, server) = listen();
        let relay = relay_to(&[server]);
        send(&mut connect(relay.address), "last words");
        relay.finish();
        listener.set_nonblocking(true).unwrap();
        let (mut accepted, _) = listener.accept().unwrap();
        accepted.set_nonblocking(false).unwrap();
        assert_eq!(read_bytes(&mut accepted, 10), b"last words");
    }
}

#[test]
fn so_is_a_plain_upload_whose_answer_the_command_did_not_wait_for() {
    let body = "x".repeat(3 << 20);
    for _ in 0..10 {
        let (listener, server) = listen();
        let proxy = Running::allowing(&[&server.to_string()]);
        let reader = std::thread::spawn(move || {
            let (mut accepted, _) = listener.accept().unwrap();
            read_message(&mut accepted)
        });
        let head = format!(
            "POST http://{server}/ HTTP/1.1\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        send(&mut connect(proxy.address), head + &body);
        proxy.finish();
        assert!(reader.join().unwrap().ends_with(&body));
    }
}

#[tokio::test]
async fn a_gateway_starts_and_stops_inside_the_callers_runtime() {
    let server = serve(echo).to_string();
    let proxy = Running::allowing(&[&server]);
    let (_, mut stream) = proxy.tunnel(&server);
    send(&mut stream, "ping");
    assert_eq!(read_bytes(&mut stream, 4), b"ping");
    drop(proxy);
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
}
