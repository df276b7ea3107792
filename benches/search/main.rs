//! Measures search through the real `Finder` and store. `docs/search.md` has the method and the figures.
//!
//! Arguments choose among `tune`, `test` and `scale`; none means all. The first two need `EMBEDDINGS_URL`
//! for their hybrid figures, which `benches/search/run` provides.

mod community;
mod crowd;
mod quality;
mod scale;

use anyhow::Result;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut parts: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [command, folder, url] = &parts[..]
        && command == scale::MEASURE
    {
        return scale::measure(folder.as_ref(), url).await;
    }
    if parts.is_empty() {
        parts = ["tune", "test", "scale"].map(String::from).into();
    }
    for part in parts {
        match part.as_str() {
            "tune" | "test" => {
                quality::report(&part, std::env::var("EMBEDDINGS_URL").ok().as_deref()).await?
            }
            "scale" => scale::report().await?,
            _ => anyhow::bail!("there is no part {part}; choose among tune, test and scale"),
        }
    }
    Ok(())
}
