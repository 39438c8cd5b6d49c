//! A cluster's connection to one of its nodes.
//!
//! When a connection breaks, the cluster client sends the commands in flight again. They may
//! have run already, and a charge counted twice is a 429 that the visitor did not earn. So a
//! break is passed on as an error that the client does not retry. It still follows redirects.

use futures_util::{FutureExt, TryFutureExt};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster_async::Connect;
use redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, IntoConnectionInfo, Pipeline, RedisError, RedisFuture,
    Value,
};

#[derive(Clone)]
pub(super) struct Node(MultiplexedConnection);

impl Connect for Node {
    fn connect_with_config<'a, T>(info: T, config: AsyncConnectionConfig) -> RedisFuture<'a, Self>
    where
        T: IntoConnectionInfo + Send + 'a,
    {
        MultiplexedConnection::connect_with_config(info, config).map_ok(Self).boxed()
    }
}

impl ConnectionLike for Node {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        // A server's own errors, redirects among them, arrive as values.
        let broken = |cause: RedisError| {
            RedisError::from((ErrorKind::Client, "a node's connection broke", cause.to_string()))
        };
        self.0.req_packed_command(command).map_err(broken).boxed()
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        self.0.req_packed_commands(pipeline, offset, count)
    }

    fn get_db(&self) -> i64 {
        self.0.get_db()
    }
}
