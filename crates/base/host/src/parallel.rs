//! Spreads independent work over threads. With one thread the order is fixed, for simulations.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// How many threads are worth running.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from).min(8)
}

/// Maps `items` in order. After an error, no new item is started.
pub fn map_in_parallel<T: Sync, U: Send, E: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> Result<U, E> + Sync,
) -> Result<Vec<U>, E> {
    if threads.min(items.len()) <= 1 {
        return items.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut done = Vec::new();
        loop {
            let index = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(index) else { return done };
            let result = work(item);
            if result.is_err() {
                next.store(items.len(), Relaxed);
            }
            done.push((index, result));
        }
    };
    let mut results = thread::scope(|scope| {
        let others: Vec<_> = (1..threads.min(items.len())).map(|_| scope.spawn(worker)).collect();
        let mut results = worker();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order_and_an_error_wins() {
        let items: Vec<u32> = (0..1000).collect();
        assert_eq!(map_in_parallel(4, &items, |item| Ok::<_, ()>(*item)), Ok(items.clone()));
        let failing = |item: &u32| if *item == 500 { Err(*item) } else { Ok(()) };
        assert_eq!(map_in_parallel(4, &items, failing), Err(500));
    }
}
