//! The queue and the store on real SQLite, with faults that no outside input should be able to cause.

use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use appliance::jobs::{self, Handler, Job, Next, Outcome, Policy, Queue};
use appliance::store::Store;
use tokio_util::sync::CancellationToken;

use crate::support::until;

/// Does what each job's payload says, and notes the order.
#[derive(Default)]
struct Obedient {
    events: Mutex<Vec<String>>,
}

#[async_trait::async_trait]
impl Handler for Obedient {
    fn policy(&self) -> Policy {
        Policy { kind: "test", concurrency: 4, attempts: 2, drains: true }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let order: String = job.payload()?;
        self.events.lock().unwrap().push(format!("{} {order}", job.key));
        tokio::task::yield_now().await;
        match order.as_str() {
            "panic" => panic!("on purpose"),
            "panic in commit" => Ok(Next::Done
                .with(|tx| jobs::enqueue(tx, "test", "orphan", &"never").map(|()| panic!("on purpose")))),
            "fail" => bail!("on purpose"),
            _ => Ok(Next::Done.into()),
        }
    }
}

async fn work_off(orders: Vec<(String, String)>, expected_events: usize) -> (Vec<String>, Vec<jobs::Failed>) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let (handler, stop) = (Arc::new(Obedient::default()), CancellationToken::new());
    let queue = tokio::spawn(Queue::new(store.clone(), vec![handler.clone()]).run(stop.clone()));
    for (key, order) in orders {
        store.write(move |tx| jobs::enqueue(tx, "test", &key, &order)).await.unwrap();
    }
    until("the jobs to run", || (handler.events.lock().unwrap().len() >= expected_events).then_some(()))
        .await;
    stop.cancel();
    queue.await.unwrap();
    let events = handler.events.lock().unwrap().clone();
    (events, store.read(|db| jobs::failed(db, 10)).await.unwrap())
}

#[tokio::test]
async fn a_panic_or_a_lasting_error_fails_one_job_and_its_line_moves_on() {
    let orders = ["panic", "panic in commit", "fail", "fine"].map(|order| ("k".into(), order.into()));
    let (events, failed) = work_off(orders.into(), 5).await;
    assert_eq!(events, ["k panic", "k panic in commit", "k fail", "k fail", "k fine"]);
    assert_eq!(failed.len(), 3);
    assert_eq!((failed[0].attempts, failed[0].error.as_str()), (2, "on purpose"));
}

#[tokio::test]
async fn every_job_runs_once_and_each_key_in_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let orders: Vec<(String, String)> =
        (0..400).map(|number| (format!("k{}", random.u8(..9)), format!("{number:03}"))).collect();
    let mut expected: Vec<String> = orders.iter().map(|(key, order)| format!("{key} {order}")).collect();
    let (mut events, _) = work_off(orders, 400).await;
    expected.sort();
    events.sort_by_key(|event| event[..2].to_owned());
    assert_eq!(events, expected);
}

#[tokio::test]
async fn a_failed_write_does_not_spoil_those_that_share_its_commit() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let writes = (0..50).map(|number| {
        store.write(move |tx| {
            jobs::enqueue(tx, "test", "k", &number)?;
            if number % 2 == 0 { Ok(()) } else { bail!("on purpose") }
        })
    });
    let succeeded =
        futures_util::future::join_all(writes).await.iter().filter(|result| result.is_ok()).count();
    let stored: Vec<String> =
        store.read(|db| db.all("SELECT payload FROM jobs", [], |row| row.get(0))).await.unwrap();
    assert_eq!((succeeded, stored.len()), (25, 25));
    assert!(stored.iter().all(|number| number.parse::<u32>().unwrap() % 2 == 0));
    assert_eq!(store.write(|tx| tx.value::<i64>("PRAGMA synchronous", [])).await.unwrap(), Some(2), "FULL");
}
