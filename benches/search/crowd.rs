//! Made-up cards in any number, and an endpoint that embeds them for next to nothing.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use appliance::community::Profile;
use axum::routing::post;
use axum::{Json, Router};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

const WORDS: usize = 60_000;
const DIMENSIONS: usize = 384;

/// Draws words by Zipf's law: those of the labelled cards by their frequency, then a long tail of invented ones.
pub struct Crowd {
    words: Vec<String>,
    rng: Rng,
}

impl Crowd {
    pub fn new(seed: u64) -> Result<Self> {
        let mut counts: HashMap<String, usize> = HashMap::new();
        for line in include_str!("data/cards.jsonl").lines() {
            let card: Profile = serde_json::from_str(line)?;
            let text =
                format!("{} {} {}", card.summary, card.interests.join(" "), card.looking_for).to_lowercase();
            for word in text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()) {
                *counts.entry(word.into()).or_default() += 1;
            }
        }
        let mut words: Vec<String> = counts.keys().cloned().collect();
        words.sort_by_key(|word| (std::cmp::Reverse(counts[word]), word.clone()));
        let (mut rng, real) = (Rng::with_seed(0), words.len());
        while words.len() < WORDS {
            let [first, second] = [(); 2].map(|()| words[rng.usize(100..real)].chars());
            words.push(first.take(rng.usize(3..6)).chain(second.skip(1).take(rng.usize(2..7))).collect());
        }
        Ok(Self { words, rng: Rng::with_seed(seed) })
    }

    pub fn card(&mut self) -> Profile {
        let sentences: Vec<String> = (0..self.rng.usize(1..=3)).map(|_| self.text(8, 18, 1) + ".").collect();
        if self.rng.usize(..3) == 0 {
            let summary = format!("{} Looking for {}", sentences.join(" "), self.text(2, 6, 1));
            return Profile::bounded(&summary, [], "");
        }
        let interests: Vec<String> = (0..self.rng.usize(2..=5)).map(|_| self.text(1, 2, 20)).collect();
        Profile::bounded(&sentences.join(" "), interests.iter().map(String::as_str), &self.text(3, 10, 1))
    }

    /// Short and long ones, with words as common as the cards' own. One in five has a typo.
    pub fn query(&mut self) -> String {
        match self.rng.usize(..5) {
            0 => format!("who knows about {}?", self.text(4, 14, 1)),
            1 => format!("who needs {}?", self.text(1, 3, 10)),
            2 => self.text(1, 3, 20) + "x",
            _ => self.text(1, 4, 10),
        }
    }

    /// From `least` to `most` words, none more common than the word of rank `from`.
    pub fn text(&mut self, least: usize, most: usize, from: usize) -> String {
        let words = (0..self.rng.usize(least..=most)).map(|_| {
            let rank = from as f64 * (WORDS as f64 / from as f64).powf(self.rng.f64());
            self.words[rank as usize - 1].as_str()
        });
        words.collect::<Vec<_>>().join(" ")
    }
}

#[derive(Deserialize)]
struct Asked {
    input: Vec<String>,
}

#[derive(Serialize)]
struct Embedding {
    embedding: Vec<i32>,
}

/// Serves vectors that are the sum of a random one for each word, and returns the base URL.
pub async fn serve_embeddings() -> Result<String> {
    let embed = |text: &String| {
        let mut embedding = vec![0; DIMENSIONS];
        for word in text.split(|c: char| !c.is_alphabetic()).filter(|word| word.len() > 3) {
            let (mut hasher, mut bytes) = (DefaultHasher::new(), [0; DIMENSIONS]);
            word.hash(&mut hasher);
            Rng::with_seed(hasher.finish()).fill(&mut bytes);
            embedding.iter_mut().zip(bytes).for_each(|(sum, byte)| *sum += i32::from(byte as i8));
        }
        Embedding { embedding }
    };
    let answer = async move |Json(asked): Json<Asked>| {
        Json(HashMap::from([("data", Vec::from_iter(asked.input.iter().map(embed)))]))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    tokio::spawn(appliance::http::serve(
        listener,
        Router::new().route("/v1/embeddings", post(answer)),
        Default::default(),
    ));
    Ok(url)
}
