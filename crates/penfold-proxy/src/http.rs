//! The proxy's HTTP side: reading each request, and answering the ones that go no further.

use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;

use data_encoding::BASE64;
use http_body_util::{Either, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use hyper::http::uri::Scheme;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::{TokioIo, TokioTimer};
use penfold_policy::Destination;
use socket2::{SockRef, Socket};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use crate::error::Failure;
use crate::forward::{self, Origin};
use crate::gateway::Unflushed;
use crate::limits;
use crate::metered::Metered;
use crate::proxy::{End, Proxy};

pub(crate) type Reply = Response<Either<Incoming, Full<Bytes>>>;

/// One client's connection.
struct Session {
    proxy: Arc<Proxy>,
    /// A copy of the client's socket, only to look at.
    client: Socket,
    /// The server of the last plain request, kept for the next.
    origin: Mutex<Option<Origin>>,
    /// Set by a CONNECT or a WebSocket that was granted, which ends the HTTP part of the connection.
    tunnel: Mutex<Option<(OnUpgrade, End)>>,
    /// Held until the first request shows whether it has anything to deliver.
    unread: Mutex<Option<Unflushed>>,
}

pub(crate) async fn serve(
    proxy: &Arc<Proxy>,
    client: TcpStream,
    unflushed: Unflushed,
) -> io::Result<()> {
    let session = Session {
        proxy: Arc::clone(proxy),
        client: SockRef::from(&client).try_clone()?,
        origin: Mutex::default(),
        tunnel: Mutex::default(),
        unread: Mutex::new(Some(unflushed)),
    };
    session.client.set_nonblocking(true)?;
    let service = service_fn(|request| Box::pin(session.answer(request)));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits::HANDSHAKE)
        .max_buf_size(limits::HEAD_BYTES)
        .half_close(true)
        .auto_date_header(false)
        .preserve_header_case(true)
        .title_case_headers(true)
        .serve_connection(TokioIo::new(client), service)
        .with_upgrades();
    // Boxed, so that a tunnel does not go on holding its memory.
    Box::pin(connection).await.map_err(io::Error::other)?;
    drop((session.origin, session.client));
    match session.tunnel.into_inner() {
        Some((upgrade, server)) => {
            proxy
                .join(into_end::<TcpStream>(upgrade).await?, server)
                .await
        }
        None => Ok(()),
    }
}

impl Session {
    /// An error closes the connection with no answer.
    async fn answer(&self, request: Request<Incoming>) -> hyper::Result<Reply> {
        let _upload = (!request.body().is_end_stream()).then(|| self.proxy.unflushed());
        *self.unread.lock().await = None;
        if !self.proxy.config.accepts(password(&request).as_deref()) {
            return Ok(challenge());
        }
        let is_connect = request.method() == Method::CONNECT;
        let default_port = match request.uri().scheme() {
            None if is_connect => None,
            Some(scheme) if !is_connect && *scheme == Scheme::HTTP => Some(80),
            _ => return Ok(bad_request(USAGE)),
        };
        let destination = match destination(request.uri(), default_port) {
            Ok(destination) => destination,
            Err(error) => return Ok(bad_request(error)),
        };
        if !is_connect {
            return self.forward(destination, request).await;
        }
        Ok(match self.proxy.open_tunnel(&destination).await {
            Ok(server) => {
                *self.tunnel.lock().await = Some((hyper::upgrade::on(request), server));
                Response::new(Either::Right(Full::default()))
            }
            Err(failure) => failure.into(),
        })
    }

    async fn forward(
        &self,
        destination: Destination,
        mut request: Request<Incoming>,
    ) -> hyper::Result<Reply> {
        let client = forward::is_for_a_websocket(request.headers())
            .then(|| hyper::upgrade::on(&mut request));
        let origin = &mut *self.origin.lock().await;
        let mut reply = tokio::select! {
            reply = forward::exchange(&self.proxy, origin, destination, request) => reply?,
            () = self.until_abandoned() => explain(StatusCode::GATEWAY_TIMEOUT, "the server has not answered"),
        };
        if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
            let Some(client) = client.filter(|_| forward::is_for_a_websocket(reply.headers()))
            else {
                return Ok(explain(
                    StatusCode::BAD_GATEWAY,
                    "the server changed to a protocol that it was not asked for",
                ));
            };
            match into_end::<Metered>(hyper::upgrade::on(&mut reply)).await {
                Ok(server) => *self.tunnel.lock().await = Some((client, server)),
                Err(error) => return Ok(explain(StatusCode::BAD_GATEWAY, error)),
            }
        }
        Ok(reply)
    }

    /// A client that has closed its sending side may be waiting for the answer, or may be gone.
    async fn until_abandoned(&self) {
        loop {
            tokio::time::sleep(limits::HALF_CLOSED).await;
            match self.client.peek(&mut [MaybeUninit::uninit()]) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Ok(1..) => {}
                _ => return,
            }
        }
    }
}

const USAGE: &str = "this proxy takes an absolute http:// URL, or CONNECT HOST:PORT for all else";

/// The host and port of a URI, which is all that decides where a request goes.
pub(crate) fn destination(
    uri: &Uri,
    default_port: Option<u16>,
) -> Result<Destination, penfold_policy::Error> {
    let authority = host_and_port(uri);
    match default_port.filter(|_| Some(authority) == uri.host()) {
        Some(port) => format!("{authority}:{port}").parse(),
        None => authority.parse(),
    }
}

/// A URI's authority, less any user name and password.
pub(crate) fn host_and_port(uri: &Uri) -> &str {
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    authority.rsplit('@').next().unwrap_or(authority)
}

/// Takes back the socket of a connection that has become a tunnel.
pub(crate) async fn into_end<S>(upgrade: OnUpgrade) -> io::Result<End>
where
    S: AsyncRead + AsyncWrite + Unpin + Into<TcpStream> + 'static,
{
    let upgraded = upgrade.await.map_err(io::Error::other)?;
    let parts = upgraded.downcast::<TokioIo<S>>();
    let parts = parts.map_err(|_| io::ErrorKind::Unsupported)?;
    Ok(End {
        stream: parts.io.into_inner().into(),
        early: parts.read_buf,
    })
}

fn password<B>(request: &Request<B>) -> Option<Vec<u8>> {
    let value = request.headers().get(header::PROXY_AUTHORIZATION)?;
    let (scheme, encoded) = value.to_str().ok()?.split_once(' ')?;
    let login = BASE64.decode(encoded.trim().as_bytes()).ok()?;
    let colon = login.iter().position(|&byte| byte == b':')?;
    let is_basic = scheme.eq_ignore_ascii_case("basic");
    is_basic.then(|| login[colon + 1..].to_vec())
}

fn challenge() -> Reply {
    let message = "this proxy serves one run; use the URL in HTTPS_PROXY, with its password";
    let mut reply = explain(StatusCode::PROXY_AUTHENTICATION_REQUIRED, message);
    let basic = HeaderValue::from_static("Basic realm=\"penfold\"");
    let headers = reply.headers_mut();
    headers.insert(header::PROXY_AUTHENTICATE, basic);
    reply
}

fn bad_request(message: impl ToString) -> Reply {
    explain(StatusCode::BAD_REQUEST, message)
}

impl From<Failure> for Reply {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Denied(_) => explain(StatusCode::FORBIDDEN, failure),
            _ => explain(StatusCode::BAD_GATEWAY, failure),
        }
    }
}

/// The line is also the reason phrase, which is all that most clients show of a failed CONNECT.
fn explain(status: StatusCode, message: impl ToString) -> Reply {
    let line = format!("penfold: {}", message.to_string());
    let mut reply = Response::new(Either::Right(format!("{line}\n").into()));
    *reply.status_mut() = status;
    let text = HeaderValue::from_static("text/plain; charset=utf-8");
    reply.headers_mut().insert(header::CONTENT_TYPE, text);
    if let Ok(phrase) = ReasonPhrase::try_from(line) {
        reply.extensions_mut().insert(phrase);
    }
    reply
}
