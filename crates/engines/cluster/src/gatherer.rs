//! Joins the work of many threads into batches. One of the waiting threads runs each batch.
//!
//! Every caller blocks with its one item, so the queue is no longer than the number of threads.
//! When a batch starts depends only on when items came, and how long batches take.

use std::collections::VecDeque;
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// How long to wait for more, given how long the last batch took: in steps of the first time, and
/// at most the second. It ends sooner if a step brings nothing, or nearly the last batch's weight is there.
pub type Linger = fn(Duration) -> (Duration, Duration);

pub struct Gatherer<T, R> {
    most_weight: usize,
    most_running: usize,
    linger: Linger,
    state: Mutex<State<T, R>>,
    ended: Condvar,
}

struct State<T, R> {
    waiting: VecDeque<Waiting<T, R>>,
    has_leader: bool,
    running: usize,
    last_duration: Duration,
    last_weight: usize,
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

/// Counts a batch as running until it is dropped, even by a panic.
struct Running<'a, T, R>(&'a Gatherer<T, R>, Instant);

impl<T, R> Drop for Running<'_, T, R> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        (state.running, state.last_duration) = (state.running - 1, self.1.elapsed());
        self.0.ended.notify_one();
    }
}

impl<T, R> Gatherer<T, R> {
    pub fn new(most_weight: usize, most_running: usize, linger: Linger) -> Self {
        let state = State {
            waiting: VecDeque::new(),
            has_leader: false,
            running: 0,
            last_duration: Duration::ZERO,
            last_weight: 0,
        };
        Self { most_weight, most_running, linger, state: state.into(), ended: Condvar::new() }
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
        self.ended.wait_while(&mut state, |state| state.running == self.most_running);
        let ((quiet, longest), start, mut seen) =
            ((self.linger)(state.last_duration), Instant::now(), 0);
        let (weight, mut enough) = (
            |state: &State<T, R>| state.waiting.iter().map(|it| it.weight).sum::<usize>(),
            self.most_weight,
        );
        while state.waiting.len() > seen && start.elapsed() < longest && weight(&state) < enough {
            (seen, enough) = (state.waiting.len(), state.last_weight - state.last_weight / 8);
            self.ended.wait_for(&mut state, quiet);
        }
        let (mut items, mut callers, mut room) = (Vec::new(), Vec::new(), self.most_weight);
        while let Some(Waiting { item, weight, caller }) =
            state.waiting.pop_front_if(|it| it.weight <= room)
        {
            room -= weight;
            items.push(item);
            callers.push(caller);
        }
        state.has_leader =
            state.waiting.front().is_some_and(|next| next.caller.send(Turn::Lead).is_ok());
        (state.running, state.last_weight) = (state.running + 1, self.most_weight - room);
        drop(state);
        let running = Running(self, Instant::now());
        for (caller, result) in callers.into_iter().zip(run(items)) {
            let _ = caller.send(Turn::Done(result));
        }
        drop(running);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn each_caller_gets_its_own_result_and_no_batch_is_too_heavy_or_overlaps() {
        let gatherer =
            Gatherer::new(10, 1, |_| (Duration::from_micros(100), Duration::from_millis(1)));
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
