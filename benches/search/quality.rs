//! How well the labelled queries are answered.

use std::collections::HashMap;

use anyhow::Result;
use appliance::community::{MemberId, Profile};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::community::{self, Community};

const TOP: usize = 10;
const NONSENSE: [&str; 16] = [
    "asdfgh",
    "qwertyuiop",
    "xkcd zzz qqq",
    "blorf wibble snarg",
    "lorem ipsum dolor",
    "12345 67890",
    "jjjjjj",
    "fnord",
    "zxqv plmk",
    "hgfdsa trewq",
    "aaaa bbbb",
    "kjh234 sdf9",
    "florp",
    "the of and",
    "ыврапол",
    "grumblewick",
];

#[derive(Clone, Deserialize)]
struct Card {
    id: usize,
    name: String,
    #[serde(flatten)]
    profile: Profile,
}

#[derive(Deserialize)]
struct Query {
    split: String,
    query: String,
    /// Grades by card.
    relevant: HashMap<usize, u8>,
}

pub async fn report(half: &str, url: Option<&str>) -> Result<()> {
    let cards: Vec<Card> = lines(include_str!("data/cards.jsonl"))?;
    let mut queries: Vec<Query> = lines(include_str!("data/queries.jsonl"))?;
    queries.retain(|query| query.split == half);
    println!("\n{half}: {} queries, {} cards", queries.len(), cards.len());
    print_scores(
        "substring",
        &queries,
        &Vec::from_iter(queries.iter().map(|query| by_substring(&cards, &query.query))),
    );
    with_finder("keywords", &cards, &queries, None).await?;
    match url {
        Some(url) => with_finder("hybrid", &cards, &queries, Some(url)).await?,
        None => println!("hybrid     needs EMBEDDINGS_URL; use benches/search/run"),
    }
    Ok(())
}

fn lines<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

/// The cards that hold the whole query, in any letter case.
fn by_substring(cards: &[Card], query: &str) -> Vec<usize> {
    let holds = |Card { name, profile, .. }: &&Card| {
        let text =
            format!("{name}\n{}\n{}\n{}", profile.summary, profile.interests.join("\n"), profile.looking_for);
        text.to_lowercase().contains(&query.to_lowercase())
    };
    cards.iter().filter(holds).map(|card| card.id).take(TOP).collect()
}

async fn with_finder(method: &str, cards: &[Card], queries: &[Query], url: Option<&str>) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let community = Community::open(folder.path(), url).await?;
    let Community { store, finder, .. } = &community;
    let seeker = store.write(|tx| community::join(tx, 0, "Seeker", None)).await?;
    let mut card_of: HashMap<MemberId, usize> = HashMap::new();
    for Card { id, name, profile } in cards.iter().cloned() {
        card_of.insert(store.write(move |tx| community::join(tx, id, &name, Some(&profile))).await?, id);
    }
    let mut query_of = HashMap::new();
    for query in queries {
        let text = query.query.clone();
        query_of.insert(
            store.write(move |tx| appliance::matching::wishes::insert(tx, seeker, &text)).await?,
            query,
        );
    }
    community.work_off().await?;

    let mut rankings = Vec::new();
    for query in queries {
        let found = finder.search(Some(seeker), &query.query, TOP as u32).await?;
        rankings.push(found.people.iter().map(|person| card_of[&person.id]).collect());
    }
    let (mut silent, mut fired, mut rightly, mut suggested) = (0, 0, 0, 0);
    for query in NONSENSE {
        silent += usize::from(finder.search(Some(seeker), query, 1).await?.people.is_empty());
    }
    for (member, card) in &card_of {
        for wish in finder.wishes_met_by(*member).await? {
            fired += 1;
            rightly += usize::from(query_of[&wish].relevant.contains_key(card));
        }
        suggested += finder.suggestions(*member, 1).await?.len();
    }
    community.check()?;
    print_scores(method, queries, &rankings);
    println!("           nothing found for {silent} of {} nonsense queries", NONSENSE.len());
    println!(
        "           as wishes, the queries were met {fired} times, {rightly} of them by a relevant card"
    );
    println!("           {suggested} members have a suggestion");
    Ok(())
}

fn print_scores(method: &str, queries: &[Query], rankings: &[Vec<usize>]) {
    let gain = |grades: &[u8]| -> f64 {
        grades.iter().take(TOP).zip(2..).map(|(grade, rank)| f64::from(*grade) / f64::from(rank).log2()).sum()
    };
    let (mut recall, mut clear_recall, mut ndcg, mut shown) = (0.0, 0.0, 0.0, 0);
    for (query, ranking) in queries.iter().zip(rankings) {
        let grades: Vec<u8> =
            ranking.iter().map(|card| query.relevant.get(card).copied().unwrap_or(0)).collect();
        let mut ideal: Vec<u8> = query.relevant.values().copied().collect();
        ideal.sort_by(|a, b| b.cmp(a));
        let count = |grades: &[u8], least: u8| grades.iter().filter(|grade| **grade >= least).count() as f64;
        recall += count(&grades, 1) / count(&ideal, 1);
        clear_recall += count(&grades, ideal[0]) / count(&ideal, ideal[0]);
        ndcg += gain(&grades) / gain(&ideal);
        shown += ranking.len();
    }
    let [recall, clear_recall, ndcg, shown] =
        [recall, clear_recall, ndcg, shown as f64].map(|sum| sum / queries.len() as f64);
    println!(
        "{method:<10} recall@10 {recall:.3} ({clear_recall:.3} of the top grade)  nDCG@10 {ndcg:.3}  {shown:.1} results a query"
    );
}
