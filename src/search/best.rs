//! Keeps the highest scores of many. A tie goes to the higher id, which is the newer one.

/// The best `limit` of the scores added so far. It never holds much more than twice that many.
pub struct Best<T> {
    kept: Vec<(T, f32)>,
    limit: usize,
    least: f32,
}

/// The `limit` ids with the highest scores, best first.
pub fn best<T: Ord>(scored: impl IntoIterator<Item = (T, f32)>, limit: usize) -> Vec<T> {
    let mut best = Best::new(limit);
    scored.into_iter().for_each(|(id, score)| best.add(id, score));
    best.in_order()
}

impl<T: Ord> Best<T> {
    pub fn new(limit: usize) -> Self {
        Self { kept: Vec::new(), limit, least: f32::MIN }
    }

    pub fn add(&mut self, id: T, score: f32) {
        if score >= self.least {
            self.kept.push((id, score));
            if self.kept.len() / 2 > self.limit {
                self.least = self.kept.select_nth_unstable_by(self.limit, Self::order).1.1;
                self.kept.truncate(self.limit);
            }
        }
    }

    pub fn in_order(mut self) -> Vec<T> {
        self.kept.sort_unstable_by(Self::order);
        self.kept.into_iter().take(self.limit).map(|(id, _)| id).collect()
    }

    fn order(a: &(T, f32), b: &(T, f32)) -> std::cmp::Ordering {
        b.1.total_cmp(&a.1).then_with(|| b.0.cmp(&a.0))
    }
}
