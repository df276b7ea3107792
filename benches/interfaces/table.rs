//! Figures, printed as a Markdown table with a column for each size of community.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

#[derive(Default)]
pub struct Column(Vec<(String, String)>);

impl Column {
    pub fn add(&mut self, row: impl Into<String>, figure: String) {
        let row = row.into();
        eprintln!("{row}: {figure}");
        self.0.push((row, figure));
    }

    /// Does it for each input, one after another, and adds the median and the 99th percentile.
    pub async fn time<T, Ignored>(
        &mut self,
        row: &str,
        inputs: impl IntoIterator<Item = T>,
        mut act: impl AsyncFnMut(T) -> Result<Ignored>,
    ) -> Result<()> {
        let mut times = Vec::new();
        for input in inputs {
            let began = Instant::now();
            act(input).await.with_context(|| row.to_owned())?;
            times.push(began.elapsed());
        }
        self.add(row, if times.len() == 1 { time(times[0]) } else { spread(times) });
        Ok(())
    }
}

pub fn print(titles: [String; 2], [small, large]: [Column; 2]) {
    println!("| | {} |\n|---|---|---|", titles.join(" | "));
    for ((row, small), (_, large)) in small.0.iter().zip(&large.0) {
        println!("| {row} | {small} | {large} |");
    }
}

pub fn time(taken: Duration) -> String {
    match taken.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.1} s"),
        seconds @ 0.01.. => format!("{:.0} ms", seconds * 1000.0),
        seconds => format!("{:.2} ms", seconds * 1000.0),
    }
}

pub fn spread(mut times: Vec<Duration>) -> String {
    times.sort_unstable();
    format!("{}, {}", time(times[times.len() / 2]), p99(times))
}

pub fn p99(mut times: Vec<Duration>) -> String {
    times.sort_unstable();
    time(times[(times.len() * 99).div_ceil(100) - 1])
}
