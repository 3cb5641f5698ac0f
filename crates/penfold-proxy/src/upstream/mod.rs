//! The caller's own proxy, which admitted traffic goes on through.

pub(crate) mod socks;

use std::io;

use data_encoding::BASE64;
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::http::uri::Scheme;
use hyper::{Request, StatusCode};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use penfold_policy::{Destination, Environment};
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use url::Url;

use self::socks::Login;
use crate::dial::{self, Resolver};
use crate::error::Error;
use crate::tunnel::{TunnelEnd, upgraded_end};

// In curl's order of precedence.
const FOR_HTTP: [&str; 4] = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
const FOR_HTTPS: [&str; 4] = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];
const EXCEPTIONS: [&str; 2] = ["no_proxy", "NO_PROXY"];

/// The proxies for plain HTTP and for tunnels.
pub(crate) struct Upstreams {
    http: Option<Upstream>,
    https: Option<Upstream>,
    /// Intercepts whatever `NO_PROXY` does not name.
    unless_excepted: Matcher,
}

#[derive(Clone)]
pub(crate) struct Upstream {
    pub(crate) variable: &'static str,
    pub(crate) address: Destination,
    pub(crate) protocol: Protocol,
}

#[derive(Clone)]
pub(crate) enum Protocol {
    Http { authorization: Option<HeaderValue> },
    Socks { login: Option<Login> },
}

/// Each of the caller's proxies, with the variable that names it.
pub fn callers_proxies(environment: &Environment) -> Vec<(&'static str, Destination)> {
    let parse = |&variable: &&'static str| {
        let url = environment.get(variable)?.to_str()?;
        let upstream = Upstream::parse(variable, url.trim()).ok()?;
        Some((variable, upstream.address))
    };
    FOR_HTTPS
        .iter()
        .chain(&FOR_HTTP)
        .filter_map(parse)
        .collect()
}

impl Upstreams {
    pub(crate) fn from_environment(environment: &Environment) -> Result<Self, Error> {
        let first_set = |names: &[&'static str]| {
            names.iter().find_map(|&name| {
                let value = environment.get(name)?.to_string_lossy().trim().to_owned();
                (!value.is_empty()).then_some((name, value))
            })
        };
        let upstream = |names| {
            let parsed = first_set(names).map(|(variable, url)| {
                Upstream::parse(variable, &url)
                    .map_err(|problem| Error::BadUpstream { variable, problem })
            });
            parsed.transpose()
        };
        let (_, exceptions) = first_set(&EXCEPTIONS).unwrap_or_default();
        // The matcher reads `*.example.com` as a literal name, and takes only commas where curl takes spaces too.
        let exceptions = exceptions
            .replace("*.", ".")
            .replace(char::is_whitespace, ",");
        let exceptions = Matcher::builder().no(exceptions);
        Ok(Self {
            http: upstream(&FOR_HTTP)?,
            https: upstream(&FOR_HTTPS)?,
            unless_excepted: exceptions.all("unused").build_lossy(),
        })
    }

    pub(crate) fn for_destination(&self, to: &Destination, scheme: Scheme) -> Option<Upstream> {
        let upstream = match scheme == Scheme::HTTP {
            true => self.http.as_ref()?,
            false => self.https.as_ref()?,
        };
        let uri = format!("http://{to}").parse().ok()?;
        // Sent upstream, loopback would mean the upstream's machine.
        let applies = !to.host.is_loopback() && self.unless_excepted.intercept(&uri).is_some();
        applies.then(|| upstream.clone())
    }
}

impl Upstream {
    fn parse(variable: &'static str, text: &str) -> Result<Self, &'static str> {
        let scheme = if text.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{text}"));
        let login = url.as_ref().ok().and_then(login);
        // A bare `#` or `/` ends the authority early, and would make the user name the host.
        if url.is_ok() && text.matches('@').count() > usize::from(login.is_some()) {
            return Err("its password must be percent-encoded");
        }
        let url = url
            .map_err(|_| "its host or port is not valid, or its password is not percent-encoded")?;
        let (protocol, default_port) = Protocol::of(url.scheme(), login)?;
        let port = url.port().unwrap_or(default_port);
        let address = (url.host()).and_then(|host| format!("{host}:{port}").parse().ok());
        Ok(Self {
            variable,
            address: address.ok_or("its host or port is not valid")?,
            protocol,
        })
    }

    /// Connects to the proxy itself, which the user chose and so may be at any address.
    pub(crate) async fn connect(&self, resolver: Resolver) -> io::Result<TcpStream> {
        let addresses = dial::resolve(&self.address, resolver).await?;
        dial::connect(&addresses, &dial::own_socket).await
    }

    pub(crate) async fn tunnel(
        &self,
        to: &Destination,
        resolver: Resolver,
    ) -> io::Result<TunnelEnd> {
        let mut stream = self.connect(resolver).await?;
        match &self.protocol {
            Protocol::Http { authorization } => ask_to_connect(stream, to, authorization).await,
            Protocol::Socks { login } => {
                socks::ask_to_connect(&mut stream, to, login.as_ref()).await?;
                Ok(stream.into())
            }
        }
    }
}

impl Protocol {
    /// Returns the scheme's default port too.
    fn of(scheme: &str, login: Option<Login>) -> Result<(Self, u16), &'static str> {
        match scheme {
            "http" => {
                let authorization = login.and_then(|(user, password)| {
                    let encoded = BASE64.encode(&[user, password].join(&b':'));
                    HeaderValue::try_from(format!("Basic {encoded}")).ok()
                });
                Ok((Self::Http { authorization }, 80))
            }
            "socks5" | "socks5h" => Ok((Self::Socks { login }, 1080)),
            "https" | "socks4" | "socks4a" => {
                Err("proxies that speak TLS or SOCKS4 are not supported")
            }
            _ => Err("it is not a proxy's URL"),
        }
    }
}

fn login(url: &Url) -> Option<Login> {
    let decode = |text| percent_decode_str(text).collect();
    let has_one = !url.username().is_empty() || url.password().is_some();
    has_one.then(|| (decode(url.username()), decode(url.password().unwrap_or(""))))
}

/// The error for an upstream proxy's refusal.
pub(crate) fn refusal(status: StatusCode, to: &Destination) -> io::Error {
    io::Error::other(match status {
        StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
            "it wants a valid user name and password (407)".to_owned()
        }
        _ => format!("it answered {status} for {to}"),
    })
}

async fn ask_to_connect(
    stream: TcpStream,
    to: &Destination,
    authorization: &Option<HeaderValue>,
) -> io::Result<TunnelEnd> {
    let mut request = Request::connect(to.to_string()).header(HOST, to.to_string());
    if let Some(authorization) = authorization {
        request = request.header(PROXY_AUTHORIZATION, authorization);
    }
    let request = request.body(Empty::<Bytes>::new());
    let request = request.map_err(io::Error::other)?;
    let exchange = async {
        let mut builder = http1::Builder::new();
        builder.title_case_headers(true);
        let (mut sender, connection) = builder.handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection.with_upgrades());
        sender.send_request(request).await
    };
    let response = exchange.await.map_err(io::Error::other)?;
    if !response.status().is_success() {
        return Err(refusal(response.status(), to));
    }
    upgraded_end::<TcpStream>(hyper::upgrade::on(response)).await
}
