//! The proxy and the port relay, against a server of our own on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Result, ensure};

use crate::Bench;
use crate::fixture::Fixture;
use crate::footprint::{Waiting, memory_heading};
use crate::race::{self, Race};

const MIB: usize = 1 << 20;

/// Downloads over each of some connections, prints the seconds that it took, and keeps them open
/// until its input ends. It uses the proxy if the variables name one.
#[derive(clap::Args)]
pub struct Client {
    server: SocketAddr,
    connections: usize,
    mebibytes: usize,
}

impl Client {
    pub fn run(&self) -> Result<()> {
        let start = Instant::now();
        let open = (0..self.connections)
            .map(|_| self.download())
            .collect::<Result<Vec<_>>>()?;
        println!("{}", start.elapsed().as_secs_f64());
        io::stdin().read_to_end(&mut Vec::new())?;
        drop(open);
        Ok(())
    }

    fn download(&self) -> Result<TcpStream> {
        let mut stream = self.connect()?;
        stream.write_all(format!("{}\n", self.mebibytes).as_bytes())?;
        let mut buffer = vec![0; MIB];
        (0..self.mebibytes).try_for_each(|_| stream.read_exact(&mut buffer))?;
        Ok(stream)
    }

    fn connect(&self) -> Result<TcpStream> {
        let server = self.server;
        let Ok(proxy) = env::var("HTTPS_PROXY") else {
            return Ok(TcpStream::connect(server)?);
        };
        let mut stream =
            TcpStream::connect(proxy.trim_start_matches("http://").trim_end_matches('/'))?;
        stream
            .write_all(format!("CONNECT {server} HTTP/1.1\r\nHost: {server}\r\n\r\n").as_bytes())?;
        // The server says nothing until asked, so no data is lost with the reader.
        let head = BufReader::new(&stream).lines().map_while(Result::ok);
        let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
        ensure!(
            head.first().is_some_and(|line| line.contains(" 200")),
            "refused: {head:?}"
        );
        Ok(stream)
    }
}

/// Sends as many mebibytes as each line asks for.
fn start_server() -> Result<SocketAddr> {
    static ZEROES: [u8; MIB] = [0; MIB];
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let answer = |stream: TcpStream| -> Result<()> {
        for line in BufReader::new(&stream).lines() {
            (0..line?.parse::<usize>()?).try_for_each(|_| (&stream).write_all(&ZEROES))?;
        }
        Ok(())
    };
    thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|stream| drop(thread::spawn(move || answer(stream))))
    });
    Ok(address)
}

pub fn proxy(bench: &Bench) -> Result<()> {
    let (fixture, server, client) = (
        Fixture::repository(bench)?,
        start_server()?,
        env::current_exe()?,
    );
    let ways = [
        ("`--allow-host`", format!("--allow-host {server}")),
        ("`--host-port`", format!("--host-port {}", server.port())),
    ];
    let confined = |flags: &str, job: &str| {
        let mut command = fixture.penfold(&format!("run {flags} --"));
        command.arg(&client).args(job.split(' '));
        command
    };

    let mebibytes = bench.scaled(1024);
    let job = format!("client {server} 1 {mebibytes}");
    let direct = ("direct", fixture.with_words(&client, &job));
    let mut race = Race::default();
    for (name, mut command) in [direct].into_iter().chain(
        ways.iter()
            .map(|(name, flags)| (*name, confined(flags, &job))),
    ) {
        race.add(name, move || {
            Ok(Duration::from_secs_f64(
                race::output(&mut command)?.parse()?,
            ))
        });
    }
    race.run(
        &format!("{mebibytes} MiB from a server on loopback"),
        bench.scaled(11),
    )?;

    let connections = bench.scaled(500);
    memory_heading(&format!(
        "{connections} open connections that have carried 1 MiB each"
    ));
    for (name, flags) in &ways {
        Waiting::start(&mut confined(
            flags,
            &format!("client {server} {connections} 1"),
        ))?
        .print_memory(name)?;
    }
    Ok(())
}
