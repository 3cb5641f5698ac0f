//! The proxy of one run.

use std::io;
use std::net::{Ipv4Addr, TcpListener};

use data_encoding::BASE32_DNSSEC;
use penfold_policy::{Environment, Policy};
use penfold_proxy::{Gateway, ProxyConfig};

use crate::error::Error;

/// Serves the policy's hosts on a free loopback port, and points `environment` there.
pub(crate) fn start(policy: &Policy, environment: &mut Environment) -> Result<Gateway, Error> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    serve(
        listener.map_err(Error::system("listen for the proxy"))?,
        policy,
        environment,
    )
}

/// The same on a given listener. Every run and every user can reach it, hence the credential.
pub(crate) fn serve(
    listener: TcpListener,
    policy: &Policy,
    environment: &mut Environment,
) -> Result<Gateway, Error> {
    let failed = Error::system("start the proxy");
    let port = listener.local_addr().map_err(&failed)?.port();
    let mut secret = [0; 20];
    getrandom::fill(&mut secret).map_err(|error| failed(io::Error::other(error.to_string())))?;
    let credential = BASE32_DNSSEC.encode(&secret);
    let config = ProxyConfig::new(policy)?.require_credential(&credential);
    let gateway = Gateway::builder().proxy(listener, config).start()?;
    for (name, value) in penfold_proxy::variables(environment, port, Some(&credential)) {
        environment.set(name, value);
    }
    Ok(gateway)
}
