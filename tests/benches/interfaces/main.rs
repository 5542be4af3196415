//! Each feature through each interface, on a usual input and on ten times that. Run it with `make bench-interfaces`.

mod commands;
mod inputs;
mod served;

use std::time::{Duration, Instant};

/// The times of one size of input, by interface and feature.
#[derive(Default)]
struct Column(Vec<(String, Duration)>);

impl Column {
    fn add(&mut self, what: &str, mut times: Vec<Duration>) {
        times.sort();
        let median = times[times.len() / 2];
        eprintln!("{what}: {median:.1?}");
        self.0.push((what.into(), median));
    }

    /// `work` is told which run this is.
    async fn time<T>(&mut self, what: &str, runs: usize, mut work: impl AsyncFnMut(usize) -> T) -> T {
        let (mut times, mut last) = (Vec::new(), None);
        for run in 0..runs {
            let began = Instant::now();
            last = Some(work(run).await);
            times.push(began.elapsed());
        }
        self.add(what, times);
        last.unwrap()
    }

    async fn measure(scale: usize) -> Self {
        let mut column = Self::default();
        commands::offline(&mut column, scale).await;
        commands::catalog(&mut column, scale).await;
        served::all(&mut column, scale).await;
        column
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (usual, tenfold) = (Column::measure(1).await, Column::measure(10).await);
    println!("| Interface and feature | Usual input, ms | Ten times that, ms |\n|---|---|---|");
    for ((what, usual), (_, tenfold)) in usual.0.into_iter().zip(tenfold.0) {
        let [usual, tenfold] = [usual, tenfold].map(|time| time.as_secs_f64() * 1000.0);
        let shown = |millis: f64| format!("{millis:.*}", usize::from(millis < 10.0));
        println!("| {what} | {} | {} |", shown(usual), shown(tenfold));
    }
}
