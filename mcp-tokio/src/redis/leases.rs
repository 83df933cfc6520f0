use mcp_proto::server::LeaseRequest;

use super::{Redis, millis, script};
use crate::BoxError;
use crate::server::LeaseStore;

impl LeaseStore for Redis {
    async fn run(&self, request: &LeaseRequest) -> Result<Vec<bool>, BoxError> {
        let LeaseRequest { replica, id, cap, ttl, release, hold, .. } = request;
        let leases = || release.iter().chain(hold);
        let mut keys = vec![self.key(format_args!("replica:{replica}"))];
        keys.extend(leases().map(|lease| self.key_for("leases", lease.principal.as_str())));
        let mut command = script(include_str!("leases.lua"), &keys);
        command.arg(id.0).arg(cap).arg(millis(*ttl)).arg(release.len());
        for lease in leases() {
            command.arg(format!("{replica}:{}", lease.number));
        }
        self.query(&command).await
    }
}
