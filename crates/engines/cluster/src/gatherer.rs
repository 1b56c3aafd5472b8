//! Joins the work of many threads into batches, which run one at a time, each on one of them.
//!
//! Every caller blocks with its one item, so the queue is no longer than the number of threads.
//! When a batch starts depends only on when items came, and how long batches take.

use std::collections::VecDeque;
use std::sync::mpsc::{Sender, channel};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

pub struct Gatherer<T, R> {
    most_weight: usize,
    state: Mutex<State<T, R>>,
    may_start: Condvar,
}

struct State<T, R> {
    waiting: VecDeque<Waiting<T, R>>,
    weight: usize,
    has_leader: bool,
    is_running: bool,
    /// Callers that were just answered tend to come back, and one pass can serve them all. So the
    /// next batch waits for this many, for up to half as long as the last took.
    expected: usize,
    deadline: Instant,
}

struct Waiting<T, R> {
    item: T,
    weight: usize,
    caller: Sender<Turn<R>>,
}

enum Turn<R> {
    Lead,
    Done(R),
}

/// Ends a batch when it is dropped, even by a panic.
struct Running<'a, T, R> {
    gatherer: &'a Gatherer<T, R>,
    start: Instant,
    callers: usize,
}

impl<T, R> Drop for Running<'_, T, R> {
    fn drop(&mut self) {
        let mut state = self.gatherer.state.lock();
        (state.is_running, state.expected) = (false, state.waiting.len() + self.callers);
        state.deadline = Instant::now() + self.start.elapsed() / 2;
        self.gatherer.may_start.notify_one();
    }
}

impl<T, R> Gatherer<T, R> {
    pub fn new(most_weight: usize) -> Self {
        let state = State {
            waiting: VecDeque::new(),
            weight: 0,
            has_leader: false,
            is_running: false,
            expected: 0,
            deadline: Instant::now(),
        };
        Self { most_weight, state: state.into(), may_start: Condvar::new() }
    }

    fn is_complete(&self, state: &State<T, R>) -> bool {
        state.waiting.len() >= state.expected || state.weight >= self.most_weight
    }

    /// Returns this item's result. `run` gives one for each item of a batch, and is called only if
    /// this item is the first of one.
    pub fn submit(&self, item: T, weight: usize, run: impl FnOnce(Vec<T>) -> Vec<R>) -> R {
        assert!(weight <= self.most_weight);
        let (caller, turns) = channel();
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.has_leader, true) {
            let _ = caller.send(Turn::Lead);
        }
        state.waiting.push_back(Waiting { item, weight, caller });
        state.weight += weight;
        if !state.is_running && self.is_complete(&state) {
            self.may_start.notify_one();
        }
        drop(state);
        let mut run = Some(run);
        loop {
            match turns.recv().expect("the thread that ran the batch has panicked") {
                Turn::Lead => self.lead(run.take().expect("an item is first only once")),
                Turn::Done(result) => return result,
            }
        }
    }

    fn lead(&self, run: impl FnOnce(Vec<T>) -> Vec<R>) {
        let mut state = self.state.lock();
        self.may_start.wait_while(&mut state, |state| state.is_running);
        let deadline = state.deadline;
        self.may_start.wait_while_until(&mut state, |state| !self.is_complete(state), deadline);
        let (mut items, mut callers, mut room) = (Vec::new(), Vec::new(), self.most_weight);
        while let Some(Waiting { item, weight, caller }) =
            state.waiting.pop_front_if(|it| it.weight <= room)
        {
            (room, state.weight) = (room - weight, state.weight - weight);
            items.push(item);
            callers.push(caller);
        }
        state.has_leader =
            state.waiting.front().is_some_and(|next| next.caller.send(Turn::Lead).is_ok());
        state.is_running = true;
        drop(state);
        let running = Running { gatherer: self, start: Instant::now(), callers: callers.len() };
        let results = run(items);
        drop(running);
        for (caller, result) in callers.into_iter().zip(results) {
            let _ = caller.send(Turn::Done(result));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn each_caller_gets_its_own_result_and_no_batch_is_too_heavy_or_overlaps() {
        let gatherer = Gatherer::new(10);
        let running = AtomicUsize::new(0);
        let double = |items: Vec<usize>| {
            assert_eq!(running.fetch_add(1, SeqCst), 0);
            assert!(items.iter().map(|item| item % 7).sum::<usize>() <= 10);
            std::thread::yield_now();
            running.fetch_sub(1, SeqCst);
            items.iter().map(|item| item * 2).collect()
        };
        std::thread::scope(|scope| {
            for first in 0..16 {
                let gatherer = &gatherer;
                scope.spawn(move || {
                    for item in (first..800).step_by(16) {
                        assert_eq!(gatherer.submit(item, item % 7, double), item * 2);
                    }
                });
            }
        });
    }
}
