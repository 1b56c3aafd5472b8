//! Failures that should cost only time, and when to stop paying.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use caligo_report::{ErrorKind, Progress};
use caligo_store::{Connecting, Location, MemoryStore, Reply, Request, Retrying, Store, numbered};
use caligo_testkit::{FlakyStore, LocalServer, seeds};
use parking_lot::Mutex;

use crate::{conforms, kind_of};

fn flaky(seed: u64, failure_rate: f64) -> FlakyStore {
    FlakyStore::new(Arc::new(MemoryStore::default()), seed, failure_rate)
}

#[test]
fn a_flaky_store_conforms_through_retries() {
    for seed in seeds(3) {
        let store = flaky(seed, 0.1);
        let failures = store.failures();
        conforms(&Retrying::new(store, &Connecting::default()));
        assert!(failures.load(Relaxed) > 10, "seed {seed}");
    }
}

#[test]
fn a_write_whose_reply_was_lost_is_known_as_ours() {
    let store = Retrying::new(flaky(0, 0.3), &Connecting::default());
    for round in 0..30 {
        let (alone, inside) = (format!("alone{round}"), format!("inside{round}"));
        assert!(store.put_if_absent(&alone, b"ours").unwrap());
        assert!(!store.put_if_absent(&alone, b"our").unwrap());
        let replies = store.exchange(&[Request::PutIfAbsent(&inside, b"x"), Request::List("")]);
        assert_eq!(replies.unwrap()[0], Reply::Created(true));
        let number = u64::from(round);
        assert_eq!(store.append("log", number..99, &[round]).unwrap().earlier.len(), 0);
    }
    assert_eq!(store.list("log").unwrap().len(), 30);
}

#[test]
fn long_batches_complete_though_one_request_in_twenty_fails() {
    let backing = Arc::new(MemoryStore::default());
    let names: Vec<_> = (0..1000).map(|number| numbered("log", number)).collect();
    names.iter().for_each(|name| backing.put(name, name.as_bytes()).unwrap());
    let store = Retrying::new(FlakyStore::new(backing.clone(), 0, 0.05), &Connecting::default());
    let reads: Vec<_> = names.iter().map(|name| (&**name, 0..99)).collect();
    let replies = store.exchange(&[Request::Read(&reads, Duration::ZERO)]).unwrap();
    assert!(replies == [Reply::Blobs(backing.read_many(&reads).unwrap())]);
    assert_eq!(store.append("log", 0..2000, b"last").unwrap().earlier.len(), 1000);
    store.delete_many(&names.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
    assert_eq!(backing.list("").unwrap().len(), 1);
}

#[test]
fn retries_end_at_the_limit() {
    let brief =
        Connecting { give_up_after: Some(Duration::from_millis(50)), ..Connecting::default() };
    assert_eq!(kind_of(Retrying::new(flaky(0, 1.0), &brief).list("")), ErrorKind::NotNow);
}

#[test]
fn endless_retries_give_one_notice_and_can_be_stopped() {
    #[derive(Default)]
    struct StopWhenTold(Mutex<Vec<String>>);
    impl Progress for StopWhenTold {
        fn notice(&self, message: &str) {
            self.0.lock().push(message.into());
        }
        fn should_stop(&self) -> bool {
            !self.0.lock().is_empty()
        }
    }
    let progress = Arc::new(StopWhenTold::default());
    let endless =
        Connecting { give_up_after: None, progress: progress.clone(), ..Connecting::default() };
    assert_eq!(kind_of(Retrying::new(flaky(0, 1.0), &endless).list("")), ErrorKind::Interrupted);
    assert_eq!(progress.0.lock().len(), 1);
}

#[test]
fn an_address_that_never_answered_is_given_up_even_without_a_limit() {
    let stopped = LocalServer::start(Arc::new(MemoryStore::default())).address();
    let endless = Connecting { give_up_after: None, ..Connecting::default() };
    let store = Location::Server(stopped).open(&endless).unwrap();
    assert_eq!(kind_of(store.list("")), ErrorKind::NotNow);
}
