//! Who is waiting, and what each of them needs.

use core::mem;
use core::time::Duration;

use super::event::Refusal;
use super::{Action, Flow, Provenance, Step, WaiterId};
use crate::auth::{Error, Scopes};

/// The pause between early refreshes, should they fail.
const EARLY_REFRESH_INTERVAL: Duration = Duration::from_secs(10);

/// What it would take to answer a waiter, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    /// A refresh if one is possible, but never the user's attention.
    Refresh,
    /// Another token, by a refresh or else a new grant.
    Token,
    /// A new grant.
    Grant,
}

enum Verdict {
    Ready,
    Hopeless(Error),
    Needs(Need),
}

impl Flow {
    pub(super) fn wait(&mut self, waiter: WaiterId, refusal: Option<Refusal>) {
        if self.waiters.contains_key(&waiter) {
            return;
        }
        if self.waiters.len() >= self.config.max_waiters {
            return self.actions.push_back(Action::Answer { waiter, result: Err(Error::Busy) });
        }
        let due = self.tokens().is_some_and(|tokens| tokens.is_due(self.unix_time()));
        if due && self.can_refresh() && self.now >= self.next_early_refresh {
            self.next_early_refresh = self.now + EARLY_REFRESH_INTERVAL;
            self.refresh_early = true;
        }
        // A request is not held up by work in progress while the current token may still do.
        if self.stored.is_some() && matches!(self.judge(refusal.as_ref()), Verdict::Ready) {
            self.actions.push_back(Action::Answer { waiter, result: Ok(self.credentials.clone()) });
        } else {
            self.waiters.insert(waiter, refusal);
        }
        self.advance();
    }

    /// Only the waits for other people are abandoned. A token request in particular goes on: the
    /// server may already have rotated the refresh token.
    pub(super) fn cancel(&mut self, waiter: WaiterId) {
        self.waiters.remove(&waiter);
        let unwanted = match self.pending.as_ref().map(|pending| &pending.step) {
            Some(Step::SignIn(_)) => self.waiters.values().all(Option::is_none),
            Some(Step::Resolve { then, .. }) if matches!(then.0, Step::SignIn(_)) => {
                self.waiters.values().all(Option::is_none)
            }
            Some(Step::Lock) => self.waiters.is_empty() && !self.refresh_early,
            _ => false,
        };
        if let Some(pending) = self.pending.take_if(|_| unwanted) {
            self.actions.push_back(Action::Release(pending.op));
            self.end_round();
            self.advance();
        }
    }

    /// Answers those who can be answered, and gives the greatest need of the rest.
    pub(super) fn answer_waiters(&mut self) -> Option<Need> {
        let mut greatest = (self.refresh_early && self.can_refresh()).then_some(Need::Refresh);
        for (waiter, refusal) in mem::take(&mut self.waiters) {
            let result = match self.judge(refusal.as_ref()) {
                Verdict::Ready => Ok(self.credentials.clone()),
                Verdict::Hopeless(error) => Err(error),
                Verdict::Needs(need) => {
                    greatest = greatest.max(Some(need));
                    self.waiters.insert(waiter, refusal);
                    continue;
                }
            };
            self.actions.push_back(Action::Answer { waiter, result });
        }
        greatest
    }

    fn judge(&self, refusal: Option<&Refusal>) -> Verdict {
        // Tokens just issued are used whatever their lifetime, or the flow would never stop.
        let just_issued = self.round.issued && self.unsaved.is_none();
        let expired =
            !just_issued && self.tokens().is_some_and(|it| it.is_expired(self.unix_time()));
        let Some(Refusal { challenge, generation, attempt }) = refusal else {
            let wait = expired && self.can_refresh();
            return if wait { Verdict::Needs(Need::Refresh) } else { Verdict::Ready };
        };
        let outdated = *generation < self.credentials.generation;
        if challenge.is_insufficient_scope() {
            let required = &challenge.scope;
            let mut tried = self.asked.clone();
            tried.add(self.tokens().map_or(&Scopes::default(), |tokens| &tokens.scopes));
            let nothing_new = self.tokens().is_some() && tried.covers(required);
            return if nothing_new && outdated {
                Verdict::Ready
            } else if nothing_new || *attempt >= self.config.max_step_ups {
                Verdict::Hopeless(Error::InsufficientScope { required: required.clone() })
            } else {
                Verdict::Needs(Need::Grant)
            };
        }
        if outdated {
            let usable = self.tokens().is_some() && !expired;
            return if usable { Verdict::Ready } else { Verdict::Needs(Need::Token) };
        }
        match self.provenance {
            Provenance::RefreshAfterRefusal if *attempt > 0 => Verdict::Needs(Need::Grant),
            Provenance::NewGrant if *attempt > 0 && !expired => {
                Verdict::Hopeless(Error::TokenRejected)
            }
            _ => Verdict::Needs(Need::Token),
        }
    }

    pub(super) fn refusals(&self) -> impl Iterator<Item = &Refusal> {
        self.waiters.values().flatten()
    }
}
