//! Every interface of the real binary, on made-up communities. All load stays on loopback.
//!
//! Arguments name the parts to run. `APPLIANCE` names the binary, and `SEED` picks other cards and queries.

mod agents;
mod bare;
mod community;
#[expect(dead_code, reason = "its embeddings are the search benchmark's")]
#[path = "../search/crowd.rs"]
mod crowd;
mod endpoint;
mod operations;
mod outside;
mod pressure;
mod requests;
mod server;
mod table;
mod turns;

use anyhow::{Result, bail};

use community::Community;
use table::Column;

const PARTS: [&str; 6] = ["sizes", "tokens", "agents", "slow-model", "backlog", "soak"];
const MEMBERS: [i64; 2] = [200, 100_000];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    if let Ok(address) = std::env::var(bare::ADDRESS) {
        return bare::serve(&address).await;
    }
    let seed = std::env::var("SEED").map_or(Ok(1), |seed| seed.parse())?;
    let named = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    for part in if named.is_empty() { PARTS.map(String::from).to_vec() } else { named } {
        println!("\n== {part}");
        match part.as_str() {
            "sizes" => sizes(seed).await?,
            "tokens" => turns::tokens(seed).await?,
            "agents" => agents::measure().await?,
            "slow-model" => pressure::slow_model(seed).await?,
            "backlog" => pressure::backlog(seed).await?,
            "soak" => pressure::soak(seed).await?,
            _ => bail!("there is no part called {part}; choose from {}", PARTS.join(", ")),
        }
    }
    Ok(())
}

async fn sizes(seed: u64) -> Result<()> {
    let mut columns = <[Column; 2]>::default();
    for (members, column) in MEMBERS.into_iter().zip(&mut columns) {
        let mut community = Community::with(members, seed).await?;
        operations::measure(&mut community, column).await?;
        turns::measure(&mut community, column).await?;
        requests::measure(&mut community, column).await?;
    }
    table::print(MEMBERS.map(|members| format!("{members} members")), columns);
    Ok(())
}
