//! Runs the proxy alone, for benchmarks: `serve HOST...` prints the variables that a command would
//! get, one a line and then an empty line, and serves until its stdin closes.

use std::error::Error;
use std::net::TcpListener;
use std::{env, io};

use penfold_policy::Policy;
use penfold_proxy::{Gateway, ProxyConfig};

fn main() -> Result<(), Box<dyn Error>> {
    let mut policy = Policy::default();
    for host in env::args().skip(1) {
        policy.network.allow_hosts.push(host.parse()?);
    }
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    let gateway = Gateway::builder()
        .proxy(listener, ProxyConfig::new(&policy)?)
        .start()?;
    for (name, value) in penfold_proxy::variables(&policy.environment, port, None) {
        println!("{name}={value}");
    }
    println!();
    io::copy(&mut io::stdin(), &mut io::sink())?;
    eprintln!("{:#?}", gateway.finish());
    Ok(())
}
