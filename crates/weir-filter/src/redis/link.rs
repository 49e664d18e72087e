//! The connection: made on demand, shared by all calls, and given up after any error.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, FromRedisValue, RedisResult, ScriptInvocation};

use crate::Error;

/// For a whole call, connecting included.
const TIMEOUT: Duration = Duration::from_secs(3);

pub struct Link {
    client: Client,
    connection: Mutex<Option<MultiplexedConnection>>,
}

impl Link {
    pub fn new(url: &str) -> Result<Self, Error> {
        // The client's own message could quote the URL, and with it the password.
        let expected =
            "expected redis://[user:password@]host[:port][/db] or unix://path, without TLS";
        let client = Client::open(url).map_err(|_| Error::Url(expected.into()))?;
        Ok(Self { client, connection: Mutex::new(None) })
    }

    /// Runs a script. `build` is called for each try, so that no nonce is sent twice.
    pub async fn run<'a, T: FromRedisValue>(
        &self,
        build: impl Fn() -> ScriptInvocation<'a>,
    ) -> Result<T, Error> {
        let reason = match tokio::time::timeout(TIMEOUT, self.try_twice(build)).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no reply within {TIMEOUT:?}"),
        };
        // Also after READONLY: the address may lead to another server by now.
        *self.connection() = None;
        Err(self.error(&reason))
    }

    /// A kept connection may have been closed while idle, which is no reason to fail the call.
    async fn try_twice<'a, T: FromRedisValue>(
        &self,
        build: impl Fn() -> ScriptInvocation<'a>,
    ) -> RedisResult<T> {
        let kept = self.connection().clone();
        if let Some(mut connection) = kept {
            match build().invoke_async(&mut connection).await {
                Err(error) if error.is_io_error() || error.is_connection_dropped() => {}
                reply => return reply,
            }
        }
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let mut connection =
            self.client.get_multiplexed_async_connection_with_config(&config).await?;
        *self.connection() = Some(connection.clone());
        build().invoke_async(&mut connection).await
    }

    /// Hides the password, which a server quotes when it does not know the AUTH command.
    pub fn error(&self, reason: &str) -> Error {
        let info = self.client.get_connection_info();
        let reason = match info.redis_settings().password() {
            Some(password) if !password.is_empty() => reason.replace(password, "***"),
            _ => reason.to_owned(),
        };
        Error::Store { address: info.addr().to_string(), reason }
    }

    fn connection(&self) -> MutexGuard<'_, Option<MultiplexedConnection>> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
