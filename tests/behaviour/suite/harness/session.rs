//! Talking to a probe, step by step.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{Done, Running, Scene, Words};

/// A probe that is known to have started.
pub struct Session {
    pub process: Running,
}

impl Session {
    #[track_caller]
    pub fn with(mut process: Running) -> Self {
        process.expect("ready\n");
        Self { process }
    }

    #[track_caller]
    pub fn tries(&mut self, step: impl Words) -> Result<String, String> {
        self.process
            .send(format!("{}\n", serde_json::json!(step.texts())));
        match serde_json::from_str(&self.process.expect("\n")).unwrap() {
            (true, text) => Ok(text),
            (false, error) => Err(error),
        }
    }

    #[track_caller]
    pub fn does(&mut self, step: impl Words) -> String {
        match self.tries(&step) {
            Ok(reply) => reply,
            Err(error) => panic!("{:?} failed: {error}", step.texts()),
        }
    }

    /// Returns the error.
    #[track_caller]
    pub fn cannot(&mut self, step: impl Words) -> String {
        match self.tries(&step) {
            Ok(reply) => panic!("{:?} went through: {reply:?}", step.texts()),
            Err(error) => error,
        }
    }

    /// Demands a clean end.
    #[track_caller]
    pub fn leave(mut self) -> Done {
        let done = self.process.finish();
        done.exits(0);
        done
    }
}

/// A server on the host, which counts its callers.
pub struct Server {
    host: Session,
    pub endpoint: String,
}

impl Server {
    pub fn at(scene: &Scene, endpoint: &str) -> Self {
        let mut host = scene.outside();
        match host.tries(["listen", endpoint]) {
            Ok(endpoint) => Self { host, endpoint },
            Err(_) if endpoint.contains("[::1]") => super::skip("needs IPv6"),
            Err(error) => panic!("cannot listen on {endpoint}: {error}"),
        }
    }

    /// On a port below those that a backend may leave open.
    pub fn tcp(scene: &Scene) -> Self {
        Self::at(scene, &format!("tcp:127.0.0.1:{}", free_port()))
    }

    pub fn port(&self) -> u16 {
        self.endpoint.rsplit(':').next().unwrap().parse().unwrap()
    }

    /// `HOST:PORT`, or the socket's path.
    pub fn address(&self) -> String {
        self.endpoint.split_once(':').unwrap().1.to_owned()
    }

    /// The step that calls it.
    pub fn call(&self) -> [String; 2] {
        ["call".to_owned(), self.endpoint.clone()]
    }

    /// Calls it from the host as the control, and demands that so many others came before.
    #[track_caller]
    pub fn had_callers(mut self, count: usize) {
        let answer = self.host.does(self.call());
        assert_eq!(
            answer,
            format!("served {}", count + 1),
            "at {}",
            self.endpoint
        );
    }
}

/// A port outside the range that the system hands out, so that nothing takes it by chance.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    loop {
        let offset = std::process::id() % 100 * 200 + NEXT.fetch_add(1, Ordering::Relaxed);
        let port = u16::try_from(10_000 + offset % 20_000).unwrap();
        if let Ok(trial) = TcpListener::bind(("127.0.0.1", port)) {
            // A child that another case is just starting holds a copy, which would go on listening.
            // Windows refuses to shut a listener down, and copies none.
            let _ = socket2::SockRef::from(&trial).shutdown(std::net::Shutdown::Read);
            return port;
        }
    }
}
