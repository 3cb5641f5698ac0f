//! What one proxy admits, and from whom.

use std::fmt;

use constant_time_eq::constant_time_eq;
use penfold_policy::Policy;

use crate::dial::{self, Resolver};
use crate::error::Error;
use crate::upstream::Upstreams;

/// The settings of one proxy.
pub struct ProxyConfig {
    /// Holds the network grants and nothing else.
    pub(crate) policy: Policy,
    pub(crate) upstreams: Upstreams,
    pub(crate) resolver: Resolver,
    credential: Option<String>,
}

impl ProxyConfig {
    /// Admits what the policy grants, through the upstream proxy that its variables name, if any.
    /// Call this before [`variables`](crate::variables) are set in the policy's environment.
    pub fn new(policy: &Policy) -> Result<Self, Error> {
        Ok(Self {
            policy: Policy {
                network: policy.network.clone(),
                ..Policy::default()
            },
            upstreams: Upstreams::from_environment(&policy.environment)?,
            resolver: dial::system_resolver,
            credential: None,
        })
    }

    /// Serves only clients that give this password, of at most 255 bytes, under any user name.
    /// It is for a listener that other processes can reach.
    #[must_use]
    pub fn require_credential(mut self, credential: &str) -> Self {
        self.credential = Some(credential.to_owned());
        self
    }

    pub(crate) fn accepts(&self, password: Option<&[u8]>) -> bool {
        self.credential.as_ref().is_none_or(|credential| {
            password.is_some_and(|password| constant_time_eq(password, credential.as_bytes()))
        })
    }
}

/// Leaves out the credential and the upstream proxies' passwords.
impl fmt::Debug for ProxyConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProxyConfig")
            .field("network", &self.policy.network)
            .finish_non_exhaustive()
    }
}
