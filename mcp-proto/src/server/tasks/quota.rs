//! Counts the tasks that this replica has put in the store, until they expire.

use alloc::collections::BTreeMap;
use alloc::collections::btree_map::Entry;

use super::fault::Fault;
use super::{TaskConfig, TaskTicket};
use crate::Instant;
use crate::server::Principal;

/// A task's place in the count, by its expiry.
pub(super) type Slot = (Instant, TaskTicket);

#[derive(Clone, Debug, Default)]
pub(super) struct Quota {
    slots: BTreeMap<Slot, Option<Principal>>,
    owned: BTreeMap<Principal, usize>,
}

impl Quota {
    pub(super) fn take(
        &mut self,
        slot: Slot,
        owner: Option<&Principal>,
        config: &TaskConfig,
    ) -> Result<(), Fault> {
        if self.slots.len() >= config.max_tasks {
            return Err(Fault::TooMany(config.max_tasks));
        }
        if let Some(owner) = owner {
            if self.owned.get(owner).copied().unwrap_or(0) >= config.max_tasks_per_principal {
                return Err(Fault::TooManyOwned(config.max_tasks_per_principal));
            }
            *self.owned.entry(owner.clone()).or_default() += 1;
        }
        self.slots.insert(slot, owner.cloned());
        Ok(())
    }

    pub(super) fn release(&mut self, slot: Slot) {
        if let Some(Some(owner)) = self.slots.remove(&slot)
            && let Entry::Occupied(mut count) = self.owned.entry(owner)
        {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }

    pub(super) fn expire(&mut self, now: Instant) {
        while let Some(slot) = self.first().filter(|(expiry, _)| *expiry <= now) {
            self.release(slot);
        }
    }

    pub(super) fn first(&self) -> Option<Slot> {
        self.slots.keys().next().copied()
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }
}
