//! Commands and servers that the tests share.

use std::io::{BufRead, BufReader, PipeReader, Read, Write};
use std::net::TcpListener;
use std::{io, thread};

use penfold::{Child, Command, Stdio};

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// What a command prints, which must succeed.
pub fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let (exit, errors) = (output.outcome.exit, text(&output.stderr));
    assert!(exit.success(), "{exit:?}: {errors}");
    text(&output.stdout)
}

/// Starts a script, and returns once it has printed `ready`.
pub fn start(command: &mut Command) -> (Child, BufReader<PipeReader>) {
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let (mut output, mut line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    output.read_line(&mut line).unwrap();
    assert_eq!(line, "ready\n");
    (child, output)
}

/// Returns only when no process holds the other end.
pub fn rest(output: impl Read) -> String {
    io::read_to_string(output).unwrap()
}

/// Starts a web server on loopback that answers `hello`, and returns its port.
pub fn serve() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming() {
            let client = client.unwrap();
            let request = BufReader::new(&client).lines().map(Result::unwrap);
            request.take_while(|line| !line.is_empty()).for_each(drop);
            let answer = b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 5\r\n\r\nhello";
            (&client).write_all(answer).unwrap();
        }
    });
    port
}

/// A script that asks [`serve`]'s server, through the proxy if there is one.
pub fn fetch(port: u16) -> String {
    format!("curl --silent --show-error --fail --noproxy '' http://127.0.0.1:{port}/")
}
