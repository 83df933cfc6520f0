//! The two caps on subscriptions.

use alloc::collections::BTreeMap;

use crate::server::{Limits, Principal, Refusal};

/// The right to one open subscription. Giving it back consumes it, so that happens once.
#[derive(Clone, Debug)]
pub(super) struct Slot(Option<Principal>);

impl Slot {
    /// Whose cap it counts against, if there is such a cap.
    pub(super) fn principal(&self) -> Option<&Principal> {
        self.0.as_ref()
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Admission {
    open: usize,
    /// Only principals that hold a slot.
    by_principal: BTreeMap<Principal, usize>,
}

impl Admission {
    /// Under a per-principal cap, a listen with no principal is refused.
    pub(super) fn take(
        &mut self,
        limits: &Limits,
        principal: Option<Principal>,
    ) -> Result<Slot, Refusal> {
        if self.open >= limits.max_subscriptions {
            return Err(Refusal::TooManySubscriptions);
        }
        let counted = match (limits.max_subscriptions_per_principal, principal) {
            (None, _) => None,
            (Some(cap), Some(principal)) if self.held_by(&principal) < cap => Some(principal),
            (Some(_), _) => return Err(Refusal::TooManySubscriptions),
        };
        self.open += 1;
        if let Some(principal) = &counted {
            *self.by_principal.entry(principal.clone()).or_default() += 1;
        }
        Ok(Slot(counted))
    }

    pub(super) fn give_back(&mut self, slot: Slot) {
        self.open -= 1;
        let Slot(Some(principal)) = slot else { return };
        match self.held_by(&principal) - 1 {
            0 => self.by_principal.remove(&principal),
            held => self.by_principal.insert(principal, held),
        };
    }

    pub(super) fn open(&self) -> usize {
        self.open
    }

    pub(super) fn principals(&self) -> usize {
        self.by_principal.len()
    }

    fn held_by(&self, principal: &Principal) -> usize {
        self.by_principal.get(principal).copied().unwrap_or(0)
    }
}
