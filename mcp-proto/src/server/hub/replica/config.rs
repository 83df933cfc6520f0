use core::time::Duration;

#[cfg(feature = "trace")]
use serde::{Deserialize, Serialize};

/// What a server shares with other replicas of itself; by default nothing.
///
/// All replicas need the same `heartbeat` and `lease`. `mcp-tokio` sets `id`, `bus` and `leases`
/// itself, from the engines that its builder is given.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "trace", derive(Serialize, Deserialize), serde(default))]
#[non_exhaustive]
pub struct ReplicaConfig {
    /// Tells this run of this replica from every other. The driver chooses it at random.
    pub id: u64,
    /// Whether changes travel over a bus. This asks for
    /// [`HubAction::Subscribe`](crate::server::HubAction::Subscribe) and
    /// [`HubAction::Broadcast`](crate::server::HubAction::Broadcast).
    pub bus: bool,
    /// Whether the per-principal cap, if there is one, counts across replicas. This asks for
    /// [`HubAction::Lease`](crate::server::HubAction::Lease).
    pub leases: bool,
    /// Between messages on the bus when nothing changes. Silence for three of these counts as a
    /// failure, of the replica or of the bus. 5 s.
    pub heartbeat: Duration,
    /// How long a slot outlives its replica. Leases are renewed after a third of it. 30 s.
    pub lease: Duration,
    /// For an answer from the bus or the lease store. 3 s.
    pub timeout: Duration,
    /// Between attempts while they fail, and between two rounds of telling listeners that they may
    /// have missed changes. 1 s.
    pub retry: Duration,
    /// Distinct changes that wait for the bus, each counted as its URI and 16 bytes. Past it they
    /// are dropped, and the other replicas learn that they missed some. 1 MiB.
    pub max_outbox_bytes: usize,
}

impl ReplicaConfig {
    pub(super) fn silence(&self) -> Duration {
        self.heartbeat.saturating_mul(3)
    }

    pub(super) fn renewal(&self) -> Duration {
        self.lease / 3
    }
}

impl Default for ReplicaConfig {
    fn default() -> Self {
        Self {
            id: 0,
            bus: false,
            leases: false,
            heartbeat: Duration::from_secs(5),
            lease: Duration::from_secs(30),
            timeout: Duration::from_secs(3),
            retry: Duration::from_secs(1),
            max_outbox_bytes: 1 << 20,
        }
    }
}
