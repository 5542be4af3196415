//! Text conversations while processes, the database and the disk fail.

use crate::payers::{self, Payers};
use maestro_tests::{Postgres, assert_contains};
use std::time::Duration;
use tokio::process::Command;
use tokio::time::{Instant, sleep};

const PAYERS: usize = 30;

pub async fn kills() {
    let (project, payers) = (payers::project("").await, Payers::default());
    let kill = async {
        for _ in 0..100 {
            let daemon = project.run().await;
            payers.addresses.replace(vec![daemon.address.clone()]);
            sleep(Duration::from_millis(fastrand::u64(20..600))).await;
            daemon.kill().await;
            payers.addresses.take();
        }
        payers.is_over.set(true);
    };
    tokio::join!(payers.pay(PAYERS), kill);
    assert_eq!(project.query("maestro.db", "PRAGMA integrity_check"), ["ok"]);
    println!("100 kills, and the store opened after each: {}", payers.audit(&project).await);
}

pub async fn nodes() {
    let mut postgres = Postgres::start().await;
    let (project, payers) = (payers::project(&postgres.setting()).await, Payers::default());
    let (killed, frozen, left) = tokio::join!(project.run(), project.run(), project.run());
    payers.addresses.replace([&killed, &frozen, &left].map(|daemon| daemon.address.clone()).into());
    // Every conversation must go on within the time given.
    let recover = async |fault: &str, seconds| {
        let since = Instant::now();
        sleep(Duration::from_secs(seconds)).await;
        let all = payers.acknowledged.borrow();
        // A second later, since an answer may have been on its way.
        let first = |payer| all.iter().find(|(it, at)| *it == payer && *at > since + Duration::from_secs(1));
        let waits = (0..PAYERS)
            .map(|payer| first(payer).unwrap_or_else(|| panic!("{payer} is stuck after {fault}")).1 - since);
        println!("{fault}: every conversation had gone on within {:.1?}", waits.max().unwrap());
    };
    let faults = async {
        sleep(Duration::from_secs(3)).await;
        killed.kill().await;
        payers.addresses.borrow_mut().remove(0);
        recover("a node killed", 4).await;
        frozen.signal("STOP").await;
        payers.addresses.borrow_mut().remove(0);
        recover("a node frozen (clients wait 20 s for it)", 24).await;
        postgres.crash().await;
        sleep(Duration::from_secs(1)).await;
        postgres.resume().await;
        recover("PostgreSQL crashed and started again", 4).await;
        frozen.signal("CONT").await;
        payers.addresses.borrow_mut().push(frozen.address.clone());
        recover("the frozen node back", 4).await;
        payers.is_over.set(true);
    };
    tokio::join!(payers.pay(PAYERS), faults);
    println!("{}", payers.audit(&project).await);
}

/// It mounts a small disk, which `unshare` lets any user do.
pub async fn full_disk() {
    let (project, payers) = (payers::project("").await.with(".maestro/mounted-over", ""), Payers::default());
    let disk = project.path().join(".maestro");
    let run = async |line: &str| {
        Command::new("sh").args(["-c", line]).arg(&disk).output().await.unwrap().status.success()
    };
    assert!(run(r#"mount -t tmpfs -o size=64m none "$0""#).await, "cannot mount a disk");
    let daemon = project.run().await;
    payers.addresses.replace(vec![daemon.address.clone()]);
    let fill = async {
        for round in 0..5 {
            sleep(Duration::from_millis(500)).await;
            assert!(!run(r#"cat /dev/zero > "$0/filler""#).await);
            // SQLite goes on in the room that its log already has.
            let refusal = loop {
                let response = daemon.rest(&format!("{}", fastrand::u64(..)), "/pay").send().await.unwrap();
                if response.status() == 503 {
                    break response.text().await.unwrap();
                }
            };
            assert_contains(&refusal, "could not be stored");
            daemon.wait_for_log("disk is full").await;
            sleep(Duration::from_millis(500)).await;
            assert_eq!(daemon.status_of("/healthz").await, 200);
            std::fs::remove_file(disk.join("filler")).unwrap();
            assert_eq!(daemon.say(&format!("after {round}"), "/pay").await, "Which bill?");
        }
        payers.is_over.set(true);
    };
    tokio::join!(payers.pay(PAYERS), fill);
    println!("5 times full, and the first turn with room passed each time: {}", payers.audit(&project).await);
    daemon.kill().await;
    assert!(run(r#"umount --lazy "$0""#).await);
}
